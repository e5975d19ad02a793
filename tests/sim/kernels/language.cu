// One kernel for each feature of CUDA C++ that needs more than arithmetic.

#define GLOBAL_INDEX (blockIdx.x * blockDim.x + threadIdx.x)

extern "C" __global__ void coordinates(unsigned* out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    unsigned* row = out + 6 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
    row[0] = blockIdx.z, row[1] = blockIdx.y, row[2] = blockIdx.x;
    row[3] = threadIdx.z, row[4] = threadIdx.y, row[5] = threadIdx.x;
}

struct Mixed {
    signed char tag;
    double scale;
    short table[5];
};

extern "C" __global__ void by_value(bool negate, Mixed mixed, double* out) {
    double value = mixed.tag + mixed.scale * mixed.table[threadIdx.x];
    out[threadIdx.x] = negate ? -value : value;
}

__device__ __noinline__ double entry_of(const Mixed& mixed, int i) { return mixed.table[i]; }

extern "C" __global__ void by_reference(const __grid_constant__ Mixed mixed, double* out) {
    out[threadIdx.x] = entry_of(mixed, threadIdx.x);
}

extern "C" __global__ void vectors(const float4* in, double2* sums, uchar4* bytes) {
    float4 v = in[GLOBAL_INDEX];
    sums[GLOBAL_INDEX] = make_double2(v.x + v.y, v.z + v.w);
    bytes[GLOBAL_INDEX] = make_uchar4(v.w, v.z, v.y, v.x);
}

extern "C" __global__ void divide(const long long* a, const long long* b, long long* quotient, long long* remainder) {
    quotient[GLOBAL_INDEX] = a[GLOBAL_INDEX] / b[GLOBAL_INDEX];
    remainder[GLOBAL_INDEX] = a[GLOBAL_INDEX] % b[GLOBAL_INDEX];
}

extern "C" __global__ void collatz(int* steps) {
    int count = 0;
    for (unsigned long long n = GLOBAL_INDEX + 1; n != 1; count++) n = n % 2 ? 3 * n + 1 : n / 2;
    steps[GLOBAL_INDEX] = count;
}

extern "C" __global__ void sort_rows(int* rows) {
    int own[12];
    int* row = rows + 12 * GLOBAL_INDEX;
    for (int i = 0; i < 12; i++) {
        int j = i;
        for (; j > 0 && own[j - 1] > row[i]; j--) own[j] = own[j - 1];
        own[j] = row[i];
    }
    for (int i = 0; i < 12; i++) row[i] = own[i];
}

__constant__ float weights[4] = {0.5f, -2.0f};
__device__ int numbers[4] = {10, 20, 30};
__device__ int* second = &numbers[1];

extern "C" __global__ void variables(float* out) {
    out[threadIdx.x] = weights[threadIdx.x] * *second + numbers[threadIdx.x];
}

__device__ __noinline__ void increase(int* anywhere, int by) { *anywhere += by; }

extern "C" __global__ void generic(int* first, int* other, int* out) {
    __shared__ int shared[64];
    int t = threadIdx.x, local = 3000;
    shared[t] = 2000;
    int* places[] = {first + t, other + t, shared + t, &local};
    increase(places[t % 4], t);
    out[t] = first[t] + other[t] + shared[t] + local;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

extern "C" __global__ void recursion(int* out) { out[threadIdx.x] = fibonacci(threadIdx.x); }

__device__ __noinline__ Mixed doubled(Mixed mixed, int i) {
    mixed.table[i] *= 2;
    return mixed;
}
__device__ int negated(int x) { return -x; }
__device__ int squared(int x) { return x * x; }
__device__ int (*operations[2])(int) = {negated, squared};

extern "C" __global__ void calls(Mixed mixed, int* out) {
    int t = threadIdx.x;
    out[t] = operations[t % 2](doubled(mixed, t).table[t]) + doubled(mixed, 0).table[t];
}

struct Shape {
    __device__ virtual int corners() { return 0; }
};
struct Square : Shape {
    __device__ int corners() override { return 4; }
};
__device__ struct __attribute__((packed)) {
    char tag;
    int* pointer;
} packed = {1, numbers};

extern "C" __global__ void virtual_calls(int* data) {
    Shape shape;
    Square square;
    Shape* chosen = data[threadIdx.x] ? &square : &shape;
    data[threadIdx.x] = chosen->corners() + *packed.pointer;
}

extern "C" __global__ void wide_product(const unsigned long long* in, unsigned long long* out) {
    const unsigned long long* own = in + 3 * GLOBAL_INDEX;
    unsigned long long low, high;
    asm("mad.lo.cc.u64 %0, %2, %3, %4; madc.hi.u64 %1, %2, %3, 0;"
        : "=&l"(low), "=&l"(high)
        : "l"(own[0]), "l"(own[1]), "l"(own[2]));
    out[2 * GLOBAL_INDEX] = low, out[2 * GLOBAL_INDEX + 1] = high;
}

extern "C" __global__ void greet(long long big) {
    if (threadIdx.x == 2) printf("%s %3d|%-4x|%lld|%.2f|%c|100%%\n", "thread", -(int)threadIdx.x, 255u, big, 2.5f, 'z');
}
