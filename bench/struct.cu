struct Axpy {
  const float* x;
  float* y;
  float a, b;
  int n, step;
};

__global__ void axpy(Axpy p) {
  int i = (blockIdx.x * blockDim.x + threadIdx.x) * p.step;
  if (i < p.n) p.y[i] += p.a * p.x[i] + p.b;
}
