#pragma once
// The real header declares host functions, which NVRTC refuses. These are the parts that kernels use.
#include "stdint.h"

#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)

typedef uint32_t cuuint32_t;
typedef uint64_t cuuint64_t;
typedef unsigned long long CUdeviceptr;
typedef struct alignas(CUDA_VERSION < 13000 ? 64 : 128) CUtensorMap_st { cuuint64_t opaque[16]; } CUtensorMap;
