// CUB and cooperative groups.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

namespace cg = cooperative_groups;

#define GLOBAL_INDEX (blockIdx.x * blockDim.x + threadIdx.x)

template <class T, cub::BlockReduceAlgorithm algorithm>
__device__ void sum(const T* in, T* out, int valid) {
    using Reduce = cub::BlockReduce<T, 96, algorithm>;
    __shared__ typename Reduce::TempStorage storage;
    T whole = Reduce(storage).Sum(in[GLOBAL_INDEX]);
    __syncthreads();
    T part = Reduce(storage).Sum(in[GLOBAL_INDEX], valid);
    if (threadIdx.x == 0) out[2 * blockIdx.x] = whole, out[2 * blockIdx.x + 1] = part;
}

#define SUM(name, T, algorithm) \
    extern "C" __global__ void name(const T* in, T* out, int valid) { sum<T, cub::algorithm>(in, out, valid); }
SUM(sum_i4, int, BLOCK_REDUCE_WARP_REDUCTIONS)
SUM(sum_f4, float, BLOCK_REDUCE_WARP_REDUCTIONS)
SUM(sum_i8, long long, BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY)
SUM(sum_f8, double, BLOCK_REDUCE_RAKING)

extern "C" __global__ void scan(int* data) {
    using Scan = cub::BlockScan<int, 128>;
    __shared__ Scan::TempStorage storage;
    int value = data[GLOBAL_INDEX];
    Scan(storage).InclusiveSum(value, value);
    data[GLOBAL_INDEX] = value;
}

extern "C" __global__ void tile_sums(int* data) {
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    int value = data[GLOBAL_INDEX];
    for (int step = 4; step; step /= 2) value += tile.shfl_xor(value, step);
    data[GLOBAL_INDEX] = value;
}

extern "C" __global__ void reverse_grid(int* data) {
    int value = data[gridDim.x * blockDim.x - 1 - GLOBAL_INDEX];
    cg::this_grid().sync();
    data[GLOBAL_INDEX] = value;
}

extern "C" __global__ void sort(int* data) {
    using Sort = cub::BlockRadixSort<int, 64, 4>;
    __shared__ Sort::TempStorage storage;
    Sort(storage).Sort(*reinterpret_cast<int(*)[4]>(data + 4 * GLOBAL_INDEX));
}

extern "C" __global__ void wide_tile_sums(int* data) {
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    data[GLOBAL_INDEX] = cg::reduce(tile, data[GLOBAL_INDEX], cg::plus<int>());
}
