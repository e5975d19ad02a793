// One kernel for each function of the maths library, in both precisions, and some of half precision.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL(name, T, expression) \
    extern "C" __global__ void name(const T* xs, const T* ys, T* out) { \
        [[maybe_unused]] T x = xs[threadIdx.x], y = ys[threadIdx.x]; \
        out[threadIdx.x] = expression; \
    }
#define UNARY(fn) KERNEL(fn##_f4, float, fn##f(x)) KERNEL(fn##_f8, double, fn(x))
#define BINARY(fn) KERNEL(fn##_f4, float, fn##f(x, y)) KERNEL(fn##_f8, double, fn(x, y))

UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh)
UNARY(asinh) UNARY(atanh) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sqrt) UNARY(rsqrt) UNARY(cbrt) UNARY(erf) UNARY(erfc) UNARY(tgamma) UNARY(lgamma) UNARY(cospi)
UNARY(floor) UNARY(round)
BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(fmod) BINARY(remainder)

KERNEL(half_polynomial, __half, __hfma(x, y, __hneg(__habs(x))))
KERNEL(half_pairs, __half2, __hmax2(__hadd2_rn(x, y), __lowhigh2highlow(x)))
KERNEL(half_quotient, __half, __hdiv(x, y))
KERNEL(half_exponential, __half, hexp(x))
KERNEL(bfloat_product, float, __bfloat162float(__hmul(__float2bfloat16(x), __float2bfloat16(y))))
