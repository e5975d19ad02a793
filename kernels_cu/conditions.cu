// Decides whether the body of a graph's `when` or `repeat_while` runs. The driver supplies this function.
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);

// `flag` is an integer of `size` bytes.
extern "C" __global__ void set_condition(unsigned long long handle, const void* flag, int size) {
  unsigned bits = 0;
  for (int i = 0; i < size; i++) bits |= ((const unsigned char*)flag)[i];
  cudaGraphSetConditional(handle, bits != 0);
}

// Ends a loop in which debug mode has skipped an access, since that one may have been what would clear its flag.
extern "C" __global__ void end_loop_if(unsigned long long handle, const unsigned char* has_skipped) {
  if (*has_skipped) cudaGraphSetConditional(handle, 0);
}
