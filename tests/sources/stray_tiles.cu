#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

// at[0..2] are the offsets of the three tiles, and at[3..5] their strides.
__global__ void multiply(const half* a, const half* b, float* c, const int* at) {
  wmma::fragment<wmma::matrix_a, 32, 8, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 32, 8, 16, half, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, 32, 8, 16, float> sum;
  wmma::load_matrix_sync(left, a + at[0], at[3]);
  wmma::load_matrix_sync(right, b + at[1], at[4]);
  wmma::fill_fragment(sum, 0);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(c + at[2], sum, at[5], wmma::mem_col_major);
}

// It reads 16 bytes, or with `ignored` none.
__global__ void stage_unless(const int* from, const int* at, int ignored, int* out) {
  __shared__ alignas(16) int staged[4];
  asm volatile("{ .reg .pred p; setp.ne.s32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 16, p; }"
               "cp.async.wait_all;" ::"r"((unsigned)__cvta_generic_to_shared(staged)),
               "l"(__cvta_generic_to_global(from + *at)), "r"(ignored)
               : "memory");
  *out = staged[3];
}

#if __CUDA_ARCH__ >= 900
// at[0..2] are the offsets of the load, the store and the reduction, and at[3] their size in bytes.
__global__ void bulk(const int* from, int* to, int* sums, const int* at) {
  __shared__ alignas(128) int staged[1024];
  __shared__ alignas(8) unsigned long long arrived;
  unsigned tile = __cvta_generic_to_shared(staged), barrier = __cvta_generic_to_shared(&arrived);
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;"
               "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%2], [%3], %1, [%0];"
               "{ .reg .pred p; WAIT: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], 0; @!p bra WAIT; }"
               "cp.async.bulk.global.shared::cta.bulk_group [%4], [%2], %1;"
               "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%5], [%2], %1;"
               "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"r"(barrier),
               "r"(at[3]), "r"(tile), "l"(__cvta_generic_to_global(from + at[0])),
               "l"(__cvta_generic_to_global(to + at[1])), "l"(__cvta_generic_to_global(sums + at[2]))
               : "memory");
}
#endif
