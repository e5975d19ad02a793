// The source of the compressed fatbins beside it. For each of speed (LZ4) and size (Zstandard):
// nvcc -fatbin -gencode arch=compute_75,code=[sm_75,compute_75] -gencode arch=compute_90,code=sm_90 \
//     -Xfatbin -compress-all --compress-mode=MODE counter.cu -o counter_MODE.fatbin
// And: nvcc -fatbin -rdc=true -gencode arch=compute_90,code=lto_90 counter.cu -o counter_lto.fatbin
const __device__ int steps[2] = {5, 6};
__device__ int count;
__global__ void advance() { count += steps[count % 2]; }

#if __CUDA_ARCH__ < 900
__device__ int old_count;
#endif
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
__global__ void only_new() {}
#endif
