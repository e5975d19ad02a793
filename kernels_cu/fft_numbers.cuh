// The types of the elements that transforms read and write, and their conversions.
#pragma once

// Aligned only as its parts are, like NumPy's complex types. Better aligned arrays use float2 and double2.
template <class Real> struct Complex {
  Real x, y;
};
struct Half {
  unsigned short bits;
};
struct BFloat {
  unsigned short bits;
};
struct NoFactor {};

template <class Real, class Number> __device__ Complex<Real> widen(Number value) { return {(Real)value, 0}; }
template <class Real> __device__ Complex<Real> widen(float2 z) { return {(Real)z.x, (Real)z.y}; }
template <class Real> __device__ Complex<Real> widen(double2 z) { return {(Real)z.x, (Real)z.y}; }
template <class Real> __device__ Complex<Real> widen(BFloat value) { return {__uint_as_float(value.bits << 16), 0}; }
template <class Real> __device__ Complex<Real> widen(Half value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return {wide, 0};
}
template <class Real, class Part> __device__ Complex<Real> widen(Complex<Part> z) {
  return {widen<Real>(z.x).x, widen<Real>(z.y).x};
}

__device__ inline void narrow(float2& target, Complex<float> z) { target = {z.x, z.y}; }
__device__ inline void narrow(double2& target, Complex<double> z) { target = {z.x, z.y}; }
__device__ inline void narrow(float& target, Complex<float> z) { target = z.x; }
__device__ inline void narrow(double& target, Complex<double> z) { target = z.x; }
__device__ inline void narrow(Half& target, Complex<float> z) {
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(target.bits) : "f"(z.x));
}
__device__ inline void narrow(BFloat& target, Complex<float> z) {
  unsigned bits = __float_as_uint(z.x);
  target.bits = z.x != z.x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
template <class Part, class Real> __device__ void narrow(Complex<Part>& target, Complex<Real> z) {
  narrow(target.x, z);
  narrow(target.y, Complex<Real>{z.y, 0});
}

template <class Number> constexpr bool is_complex = false;
template <class Part> constexpr bool is_complex<Complex<Part>> = true;
template <> constexpr bool is_complex<float2> = true;
template <> constexpr bool is_complex<double2> = true;

enum { SQUARED = 1, PLAIN, ANY_POWER };

// |z| to a power, which `Form` says more of.
template <int Form, class Real> __device__ Real magnitude(Complex<Real> z, Real power) {
  return Form == SQUARED ? z.x * z.x + z.y * z.y : Form == PLAIN ? hypot(z.x, z.y) : pow(hypot(z.x, z.y), power);
}
