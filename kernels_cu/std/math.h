#pragma once
// NVRTC has the functions built in, but none of the constants.

// Not macros, because <cuda/std/cmath> defines macros of these names without asking.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 177
#ifndef INFINITY
static __device__ constexpr float INFINITY = __builtin_bit_cast(float, 0x7f800000);
#endif
#ifndef NAN
static __device__ constexpr float NAN = __builtin_bit_cast(float, 0x7fc00000);
#endif
#pragma nv_diagnostic pop

#ifndef HUGE_VAL
#define HUGE_VAL ((double)INFINITY)
#endif
#ifndef HUGE_VALF
#define HUGE_VALF INFINITY
#endif
#ifndef M_E
#define M_E 2.718281828459045
#endif
#ifndef M_LOG2E
#define M_LOG2E 1.4426950408889634
#endif
#ifndef M_LOG10E
#define M_LOG10E 0.4342944819032518
#endif
#ifndef M_LN2
#define M_LN2 0.6931471805599453
#endif
#ifndef M_LN10
#define M_LN10 2.302585092994046
#endif
#ifndef M_PI
#define M_PI 3.141592653589793
#endif
#ifndef M_PI_2
#define M_PI_2 1.5707963267948966
#endif
#ifndef M_PI_4
#define M_PI_4 0.7853981633974483
#endif
#ifndef M_1_PI
#define M_1_PI 0.3183098861837907
#endif
#ifndef M_2_PI
#define M_2_PI 0.6366197723675814
#endif
#ifndef M_2_SQRTPI
#define M_2_SQRTPI 1.1283791670955126
#endif
#ifndef M_SQRT2
#define M_SQRT2 1.4142135623730951
#endif
#ifndef M_SQRT1_2
#define M_SQRT1_2 0.7071067811865476
#endif

// As in C++, integers and mixed arguments are taken as double. NVRTC alone finds such calls ambiguous.
template <class _Type> struct __cudrv_number;
#define __CUDRV_NUMBER(_Type) template <> struct __cudrv_number<_Type> { typedef double __type; };
#define __CUDRV_INTEGER(_Type) __CUDRV_NUMBER(signed _Type) __CUDRV_NUMBER(unsigned _Type)
__CUDRV_NUMBER(float) __CUDRV_NUMBER(double)
__CUDRV_INTEGER(char) __CUDRV_INTEGER(short) __CUDRV_INTEGER(int) __CUDRV_INTEGER(long) __CUDRV_INTEGER(long long)

#define __CUDRV_UNARY(_Name) \
  template <class _X> \
  __device__ inline typename __cudrv_number<_X>::__type _Name(_X __x) { return _Name((double)__x); }
#define __CUDRV_BINARY(_Name) \
  template <class _X, class _Y, class = typename __cudrv_number<_Y>::__type> \
  __device__ inline typename __cudrv_number<_X>::__type _Name(_X __x, _Y __y) { \
    return _Name((double)__x, (double)__y); \
  }
__CUDRV_UNARY(sqrt) __CUDRV_UNARY(cbrt) __CUDRV_UNARY(exp) __CUDRV_UNARY(exp2) __CUDRV_UNARY(log) __CUDRV_UNARY(log2)
__CUDRV_UNARY(log10) __CUDRV_UNARY(sin) __CUDRV_UNARY(cos) __CUDRV_UNARY(tan) __CUDRV_UNARY(acos) __CUDRV_UNARY(atan)
__CUDRV_UNARY(fabs) __CUDRV_UNARY(ceil) __CUDRV_UNARY(floor) __CUDRV_UNARY(round)
__CUDRV_BINARY(pow) __CUDRV_BINARY(fmax) __CUDRV_BINARY(fmin) __CUDRV_BINARY(fmod) __CUDRV_BINARY(atan2)
__CUDRV_BINARY(hypot) __CUDRV_BINARY(copysign)
#undef __CUDRV_NUMBER
#undef __CUDRV_INTEGER
#undef __CUDRV_UNARY
#undef __CUDRV_BINARY
