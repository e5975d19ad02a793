// The passes that go before and after cuFFT's own.
#include "fft_numbers.cuh"
#include "walk.cuh"

template <class Real> __device__ Complex<Real> times(Complex<Real> z, const NoFactor*) { return z; }
template <class Real, class Factor> __device__ Complex<Real> times(Complex<Real> z, const Factor* factor) {
  Complex<Real> w = widen<Real>(Factor(*factor));
  if (!is_complex<Factor>) return {z.x * w.x, z.y * w.x};
  return {z.x * w.x - z.y * w.y, z.x * w.y + z.y * w.x};
}

// Converts, multiplies and scales, in the precision of `Real`. A negative `imaginary_scale` conjugates the product.
template <class Real, class Target, class Source, class Factor> struct Convert {
  typedef Target Value;
  Real scale, imaginary_scale;
  __device__ Target operator()(const char* source, const char* factor) const {
    Complex<Real> z = times(widen<Real>(Source(*(const Source*)source)), (const Factor*)factor);
    Target value;
    narrow(value, Complex<Real>{z.x * scale, z.y * imaginary_scale});
    return value;
  }
};

template <class Real, class Source, int Form> struct Magnitude {
  typedef Real Value;
  Real power;
  __device__ Real operator()(const char* source, const char*) const {
    return magnitude<Form>(widen<Real>(Source(*(const Source*)source)), power);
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
