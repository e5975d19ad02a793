// Kernels that are wrong on purpose. They run only on the simulator.

extern "C" __global__ void read_before_barrier(int* out) {
    __shared__ int values[64];
    values[threadIdx.x] = threadIdx.x;
    out[threadIdx.x] = values[63 - threadIdx.x];
}

extern "C" __global__ void overwrite_before_barrier(int* out) {
    __shared__ int values[64];
    values[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = values[0];
    values[threadIdx.x] = -1;
    __syncthreads();
    out[threadIdx.x] += values[1];
}

extern "C" __global__ void write_together(int* out) {
    __shared__ int value;
    value = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = value;
}

extern "C" __global__ void syncwarp_across_warps(int* out) {
    __shared__ int values[64];
    values[threadIdx.x] = threadIdx.x;
    __syncwarp();
    out[threadIdx.x] = values[threadIdx.x ^ 32];
}

extern "C" __global__ void trust_lockstep(int* out) {
    __shared__ int values[64];
    values[threadIdx.x] = threadIdx.x;
    out[threadIdx.x] = values[threadIdx.x ^ 1];
}

extern "C" __global__ void fence_for_barrier(int* out) {
    __shared__ int values[64];
    values[threadIdx.x] = threadIdx.x;
    __threadfence_block();
    out[threadIdx.x] = values[63 - threadIdx.x];
}

extern "C" __global__ void count_before_clearing(int* out) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;
    atomicAdd(&total, threadIdx.x);
    __syncthreads();
    out[threadIdx.x] = total;
}

extern "C" __global__ void read_dynamic_shared(float* out) {
    extern __shared__ float dynamic[];
    out[threadIdx.x] = dynamic[threadIdx.x];
}

extern "C" __global__ void index_local(int* out, int index) {
    volatile int own[8];
    own[index] = 1;
    *out = own[0];
}

extern "C" __global__ void asserts(int limit) { assert(threadIdx.x < limit); }

extern "C" __global__ void traps() { __trap(); }

extern "C" __global__ void shuffle_against_barrier(int* out) {
    if (threadIdx.x < 16) out[threadIdx.x] = __shfl_sync(0xffffffff, threadIdx.x, 20);
    else __syncthreads();
}

extern "C" __global__ void two_barriers(int* out) { __barrier_sync(threadIdx.x % 2); }

extern "C" __global__ void outside_own_mask(int* out) { out[threadIdx.x] = __shfl_sync(0xffff, threadIdx.x, 0); }

extern "C" __global__ void unmodelled_opcode(int* out) {
    *out = 1;
    asm volatile("pmevent 1;");
}

extern "C" __global__ void unmodelled_modifier(int* out) {
    asm volatile("min.xorsign.abs.f32 %0, %0, %0;" : "+f"(*(float*)out));
}

extern "C" __global__ void unmodelled_register(int* out) { asm volatile("mov.u32 %0, %pm0;" : "=r"(*out)); }

extern "C" __global__ void unmodelled_function(void** out) { *out = malloc(8); }
