__global__ void before(int* x) { *x = 1; }
// The address depends on data, or the launch would be refused.
__global__ void stray(int* x) { x[(*x | 1ll) << 40] = 2; }
__global__ void after(int* x) { *x = 3; }
