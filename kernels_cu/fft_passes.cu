// The passes that go before and after cuFFT's own.
#include "walk.cuh"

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

template <class Real> __device__ Complex<Real> times(Complex<Real> z, const NoFactor*) { return z; }
template <class Real, class Factor> __device__ Complex<Real> times(Complex<Real> z, const Factor* factor) {
  Complex<Real> w = widen<Real>(Factor(*factor));
  return {z.x * w.x - z.y * w.y, z.x * w.y + z.y * w.x};
}

// Converts, scales and multiplies, in the precision of `Real`.
template <class Real, class Target, class Source, class Factor> struct Convert {
  typedef Target Value;
  Real scale;
  __device__ Target operator()(const char* source, const char* factor) const {
    Complex<Real> z = times(widen<Real>(Source(*(const Source*)source)), (const Factor*)factor);
    Target value;
    narrow(value, Complex<Real>{z.x * scale, z.y * scale});
    return value;
  }
};

// Scales real or complex numbers, a whole word at a time.
template <class Real> struct Scale {
  struct __align__(16) Value {
    Real parts[16 / sizeof(Real)];
  };
  Real scale;
  __device__ Value operator()(const char* source, const char*) const {
    Value value = *(const Value*)source;
    for (Real& part : value.parts) part *= scale;
    return value;
  }
};

// Makes bin 0 and the Nyquist bin of half spectra those of real signals. NumPy ignores what does not fit there, and
// cuFFT lets it into the result. An axis with a source stride is transformed, so k pairs with -k along it.
template <class Real, class Pair, int Capacity>
__global__ void make_hermitian(void* spectra, const Layout<Capacity> layout) {
  Index index = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= layout.count) return;
  long long here = 0, opposite = 0;
  for (int i = 0; i < layout.rank; i++) {
    const Axis& axis = layout.axes[i];
    Index position = peel(index, axis);
    here += (long long)position * axis.target;
    opposite += (long long)(axis.source && position ? axis.extent - position : position) * axis.target;
  }
  Pair *first = (Pair*)((char*)spectra + here), *second = (Pair*)((char*)spectra + opposite);
  if (here == opposite) {
    first->y = {};
  } else if (here < opposite) {
    Complex<Real> a = widen<Real>(*first), b = widen<Real>(*second), mean = {a.x / 2 + b.x / 2, a.y / 2 - b.y / 2};
    narrow(*first, mean);
    narrow(*second, Complex<Real>{mean.x, -mean.y});
  }
}
