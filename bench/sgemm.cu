// A tiled product of square matrices. A block makes BM x BM results, and each of its threads TM x TM.
template <int BM, int BK, int TM>
__global__ void __launch_bounds__(BM * BM / (TM * TM)) sgemm(const float* a, const float* b, float* c, int n) {
  constexpr int SIDE = BM / TM, THREADS = SIDE * SIDE;
  __shared__ float left[BK][BM + 1], right[BK][BM];
  int row = threadIdx.x / SIDE, column = threadIdx.x % SIDE;
  a += blockIdx.y * BM * n, b += blockIdx.x * BM, c += blockIdx.y * BM * n + blockIdx.x * BM;
  float sums[TM][TM] = {};
  for (int start = 0; start < n; start += BK) {
    for (int i = threadIdx.x; i < BM * BK; i += THREADS) {
      left[i % BK][i / BK] = a[i / BK * n + start + i % BK];
      right[i / BM][i % BM] = b[(start + i / BM) * n + i % BM];
    }
    __syncthreads();
    for (int k = 0; k < BK; k++)
      for (int i = 0; i < TM; i++)
        for (int j = 0; j < TM; j++) sums[i][j] += left[k][row + i * SIDE] * right[k][column + j * SIDE];
    __syncthreads();
  }
  for (int i = 0; i < TM; i++)
    for (int j = 0; j < TM; j++) c[(row + i * SIDE) * n + column + j * SIDE] = sums[i][j];
}
