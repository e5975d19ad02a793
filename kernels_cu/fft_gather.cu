// Packs an FFT's input in one pass: any strides and numeric type in, scaled rows of the transform's length out.
#include "layout.cuh"

// Aligned only as its parts are, like NumPy's complex types.
template <class Real> struct Complex {
  Real re, im;
};

struct Half {
  unsigned short bits;
};

template <class Real, class Source> __device__ Complex<Real> widen(Source value) { return {(Real)value, 0}; }
template <class Real> __device__ Complex<Real> widen(Complex<Real> value) { return value; }
template <class Real> __device__ Complex<Real> widen(Half value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return {wide, 0};
}

template <class Target> struct Precision {
  typedef Target type;
};
template <class Real> struct Precision<Complex<Real>> {
  typedef Real type;
};

template <class Real> __device__ void put(Real* place, Real re, Real) { *place = re; }
__device__ inline void put(Complex<float>* place, float re, float im) { *(float2*)place = make_float2(re, im); }
__device__ inline void put(Complex<double>* place, double re, double im) { *(double2*)place = make_double2(re, im); }

// `rows` locates each source row. Its first `given` elements, `step` bytes apart, start a target row of `width`.
// With `real_length`, rows are half spectra: NumPy ignores the imaginary parts of bin 0 and the Nyquist bin, and
// cuFFT does not.
template <class Target, class Source>
__global__ void gather(Target* target, const char* source, const Layout rows, Index count, Index width, Index given,
                       long long step, double scale, Index real_length) {
  typedef typename Precision<Target>::type Real;
  for (Index i = first_index(); i < count; i += grid_size()) {
    Index row = i / width, column = i - row * width;
    Complex<Real> value = {0, 0};
    if (column < given) {
      value = widen<Real>(*(const Source*)(source + locate(rows, row).source + (long long)column * step));
    }
    if (real_length && (column == 0 || 2 * column == real_length)) value.im = 0;
    put(target + i, value.re * (Real)scale, value.im * (Real)scale);
  }
}
