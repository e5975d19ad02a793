// Threads that work together, correctly.

#define GLOBAL_INDEX (blockIdx.x * blockDim.x + threadIdx.x)
const unsigned ALL = 0xffffffff;

extern "C" __global__ void transpose(const float* in, float* out, int n) {
    __shared__ float tile[16][17];
    tile[threadIdx.y][threadIdx.x] = in[(blockIdx.y * 16 + threadIdx.y) * n + blockIdx.x * 16 + threadIdx.x];
    __syncthreads();
    out[(blockIdx.x * 16 + threadIdx.y) * n + blockIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

// Decimation in frequency modulo 65537: natural order in, bit-reversed order out.
extern "C" __global__ void ntt(unsigned* data, const unsigned* powers) {
    extern __shared__ unsigned values[];
    const unsigned p = 65537, t = threadIdx.x, n = 2 * blockDim.x;
    data += blockIdx.x * n;
    values[t] = data[t], values[t + n / 2] = data[t + n / 2];
    for (unsigned half = n / 2; half; half /= 2) {
        __syncthreads();
        unsigned j = t % half, i = 2 * t - j, a = values[i], b = values[i + half];
        values[i] = (a + b) % p;
        values[i + half] = (unsigned long long)(a + p - b) * powers[j * (n / 2 / half)] % p;
    }
    __syncthreads();
    data[t] = values[t], data[t + n / 2] = values[t + n / 2];
}

extern "C" __global__ void early_exit(int* out, int staying) {
    __shared__ int values[128];
    if (threadIdx.x >= staying) return;
    values[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = values[staying - 1 - threadIdx.x];
}

extern "C" __global__ void counting_barriers(int* out) {
    int* row = out + 3 * GLOBAL_INDEX;
    row[0] = __syncthreads_count(threadIdx.x < 10 * blockIdx.x);
    row[1] = __syncthreads_and(threadIdx.x < 40 * blockIdx.x) != 0;
    row[2] = __syncthreads_or(threadIdx.x < blockIdx.x) != 0;
}

extern "C" __global__ void shuffles(const double* in, double* out, int width) {
    double value = in[GLOBAL_INDEX], *row = out + 4 * GLOBAL_INDEX;
    row[0] = __shfl_sync(ALL, value, threadIdx.x * 3, width);
    row[1] = __shfl_up_sync(ALL, value, 3, width);
    row[2] = __shfl_down_sync(ALL, value, 2, width);
    row[3] = __shfl_xor_sync(ALL, value, 5, width);
}

extern "C" __global__ void votes(const int* in, unsigned* out) {
    int value = in[GLOBAL_INDEX];
    unsigned* row = out + 6 * GLOBAL_INDEX;
    int same;
    row[0] = __ballot_sync(ALL, value > 1);
    row[1] = __all_sync(ALL, value > 0);
    row[2] = __any_sync(ALL, value > 1);
    row[3] = __match_any_sync(ALL, value);
    row[4] = __match_all_sync(ALL, value, &same);
    row[5] = __reduce_add_sync(ALL, value);
}

// Half of each warp sums among itself while the other half already waits at a shuffle of the whole warp.
extern "C" __global__ void half_warp(int* data) {
    int value = data[GLOBAL_INDEX];
    if (threadIdx.x % 32 < 16)
        for (int step = 8; step; step /= 2) value += __shfl_xor_sync(0xffff, value, step);
    data[GLOBAL_INDEX] = __shfl_xor_sync(ALL, value, 16);
}

extern "C" __global__ void exchange_in_warp(int* data) {
    __shared__ int values[64];
    int value = data[threadIdx.x];
    for (int step = 16; step; step /= 2) {
        values[threadIdx.x] = value;
        __syncwarp();
        value += values[threadIdx.x ^ step];
        __syncwarp();
    }
    data[threadIdx.x] = value;
}

extern "C" __global__ void bytes_and_flag(const unsigned char* in, unsigned* out) {
    __shared__ __align__(4) unsigned char bytes[64];
    __shared__ int any_large;
    if (threadIdx.x == 0) any_large = 0;
    bytes[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    if (bytes[63 - threadIdx.x] > 100) any_large = 1;
    __syncthreads();
    if (threadIdx.x < 16) out[threadIdx.x] = any_large * ((unsigned*)bytes)[threadIdx.x];
}

extern "C" __global__ void histogram(const unsigned char* in, int n, unsigned* counts) {
    __shared__ unsigned own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = GLOBAL_INDEX; i < n; i += gridDim.x * blockDim.x) atomicAdd(own + in[i], 1);
    __syncthreads();
    atomicAdd(counts + threadIdx.x, own[threadIdx.x]);
}

extern "C" __global__ void tickets(const int* queue, int* counters, int* out) {
    out[GLOBAL_INDEX] = atomicAdd(counters + queue[GLOBAL_INDEX], 1);
}

extern "C" __global__ void locked_sum(int* lock, volatile int* total) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *total += GLOBAL_INDEX;
    __threadfence();
    atomicExch(lock, 0);
}

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void vector_sum(float2* total) { atomicAdd(total, make_float2(1, threadIdx.x)); }
#endif
