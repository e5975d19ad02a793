// What a callback needs of cufft.h and cufftXt.h, which NVRTC cannot compile.
#pragma once

typedef float cufftReal;
typedef double cufftDoubleReal;
typedef float2 cufftComplex;
typedef double2 cufftDoubleComplex;
