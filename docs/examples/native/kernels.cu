struct Range {
  float low, high;
};

__global__ void ramp(float* x, float step, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = i * step;
}

__global__ void clamp(float* x, Range range, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = fminf(fmaxf(x[i], range.low), range.high);
}
