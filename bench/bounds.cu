#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

extern "C" __global__ void grid_stride(float a, const float* x, float* y, int n) {
  int stride = blockDim.x * gridDim.x;
  for (int i = INDEX; i < n; i += stride) y[i] += a * x[i];
}

extern "C" __global__ void gather(const int* places, const float* x, float* y, int n) {
  int i = INDEX;
  if (i < n) y[i] += x[places[i]];
}

extern "C" __global__ void from_list(const float* const* rows, float* y, int n) {
  int i = INDEX;
  if (i < n) y[i] += rows[0][i] + rows[1][i];
}

extern "C" __global__ void count_up(int* places, int n) {
  int i = INDEX;
  if (i < n) places[i] = i;
}
