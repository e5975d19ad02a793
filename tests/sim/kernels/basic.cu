// Small kernels for the tests of streams, memory and faults.

extern "C" __global__ void axpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

extern "C" __global__ void fill(int* out, int value, int stride) {
    out[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = value;
}

extern "C" __global__ void copy(int* out, const int* in) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i];
}

extern "C" __global__ void count(int* total) { atomicAdd(total, 1); }

__device__ unsigned long long now() {
    unsigned long long ns;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(ns));
    return ns;
}

extern "C" __global__ void slow(unsigned long long ns) {
    unsigned long long start = now();
    while (now() - start < ns) __nanosleep(1000);
}

extern "C" __global__ void wait_for_flag(volatile int* flag) {
    while (*flag != 1) {}
}

extern "C" __global__ void __launch_bounds__(64) bounded(int* out) { out[threadIdx.x] = 1; }
