// A bias and the snake activation in one pass: y = z + sin(z)^2, where z = x + bias. Each row has `width` values.

template <class T>
__global__ void forward(const T* x, const T* bias, T* y, int width, long long n) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i >= n) return;
  T z = x[i] + bias[i % width];
  y[i] = z + sin(z) * sin(z);
}

// It adds to `bias_gradient`.
template <class T>
__global__ void backward(const T* x, const T* bias, const T* upstream, T* x_gradient, T* bias_gradient, int width,
                         long long n) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i >= n) return;
  T gradient = upstream[i] * (1 + sin(2 * (x[i] + bias[i % width])));
  x_gradient[i] = gradient;
  atomicAdd(&bias_gradient[i % width], gradient);
}
