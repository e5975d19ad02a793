// The snake activation, x + sin(x)^2, and its gradient.

template <class T>
__global__ void snake(const T* x, T* y, long long n) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] + sin(x[i]) * sin(x[i]);
}

template <class T>
__global__ void snake_backward(const T* x, const T* upstream, T* gradient, long long n) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i < n) gradient[i] = upstream[i] * (1 + sin(2 * x[i]));
}
