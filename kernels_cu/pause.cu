// Holds a stream up while the host queues work behind it.
extern "C" __global__ void pause(int microseconds) {
  for (int passed = 0; passed < microseconds; passed += 50) __nanosleep(50000);
}
