// The source of format1.cudrv, which was saved for sm_75 with the instances scale<float> and scale<int>.
struct Body {
  float3 position;
  double mass;
};
struct Step {
  Body* bodies;
  float shift;
};
struct Unused {
  short id;
  long long weight;
};

__constant__ float gain = 2;

template <class T> __global__ void scale(T* values, T factor) { values[threadIdx.x] *= factor; }

namespace {
__global__ void move(Step step) { step.bodies[threadIdx.x].position.y += gain * step.shift; }
}

extern "C" __global__ void put(const int* source, int* target) { *target = *source; }
