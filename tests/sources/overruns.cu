#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void axpy(float a, const float* x, float* y, int n) {
  int i = INDEX;
  if (i < n) y[i] += a * x[i];
}

__global__ void smooth(const float* x, float* y, int n) {
  int i = INDEX;
  if (i < n) y[i] = x[i - 1] + x[i + 1];
}

__global__ void paint(float4* image, int width, int height) {
  int x = INDEX, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) image[y * width + x] = {1, 2, 3, 4};
}

__global__ void fill(char* bytes, size_t n) {
  for (size_t i = INDEX; i < n; i += blockDim.x * gridDim.x) bytes[i] = 1;
}

__global__ void reverse(int* x) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

struct Pair {
  short n;
  int* sides[2];
};

__global__ void both(Pair pair) {
  int i = INDEX;
  if (i < pair.n) pair.sides[0][i] = 1, pair.sides[1][i] = 2;
}

__global__ void biased(float* y, const float* bias, bool has_bias) {
  y[threadIdx.x] = has_bias ? bias[threadIdx.x] : 7;
}

__global__ void scatter(const int* places, int* out) {
  out[places[threadIdx.x]] = 5;
}

__global__ void asserted(int* x, int n, int size) {
  assert(n <= size);
  if (threadIdx.x < n) x[threadIdx.x] = 1;
}

__global__ void last(unsigned char* x, unsigned n) {
  x[n - 1] = 1;
}
