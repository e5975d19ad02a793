// How the simulator's cuFFT calls a callback, CALLBACK, once for each element. The two are linked together.
typedef unsigned long long Offset;

#if STORES
__device__ void CALLBACK(void*, Offset, VALUE, void*, void*);
#else
__device__ VALUE CALLBACK(void*, Offset, void*, void*);
#endif

extern "C" __global__ void visit(void* data, void* info, const Offset* offsets, VALUE* values, Offset count) {
  Offset index = (Offset)blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
#if STORES
  CALLBACK(data, offsets[index], values[index], info, nullptr);
#else
  values[index] = CALLBACK(data, offsets[index], info, nullptr);
#endif
}
