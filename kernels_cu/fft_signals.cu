// The parts of `istft` and `fftfreq` that are no transforms.
#include "fft_numbers.cuh"

typedef long long Index;

// Each sample is the sum of the frames over it, each times the window, over the sum of the window's squares there. The
// frames and the signals are packed, and `window_step` is in bytes.
template <class Real, class Target, class Frame, class Window>
__global__ void overlap_add(void* signals, const void* frames, const void* window, Index window_step, Index count,
                            Index samples, Index frame_count, Index length, Index step, Real scale, Real epsilon) {
  Index at = (Index)blockIdx.x * blockDim.x + threadIdx.x, signal = at / samples, sample = at - signal * samples;
  if (at >= count) return;
  auto weight = [&](Index i) -> Real {
    return window ? widen<Real>(Window(*(const Window*)((const char*)window + i * window_step))).x : 1;
  };
  Index last = min(sample / step, frame_count - 1), first = sample - last * step;
  // The weights are divided by the largest, so that their squares neither overflow nor vanish.
  Real largest = 0, squares = 0;
  for (Index frame = last, i = first; frame >= 0 && i < length; frame--, i += step) {
    if (!(abs(weight(i)) <= largest)) largest = abs(weight(i));
  }
  // Where the window is zero but for rounding, the frames say nothing of the signal.
  if (largest <= epsilon * abs(weight(length / 2))) return narrow(((Target*)signals)[at], Complex<Real>{});
  Complex<Real> sum = {};
  for (Index frame = last, i = first; frame >= 0 && i < length; frame--, i += step) {
    Complex<Real> z = widen<Real>(Frame(((const Frame*)frames)[(signal * frame_count + frame) * length + i]));
    Real w = weight(i) / largest;
    sum.x += w * z.x, sum.y += w * z.y, squares += w * w;
  }
  Real gain = scale / squares;
  narrow(((Target*)signals)[at], Complex<Real>{sum.x * gain / largest, sum.y * gain / largest});
}

// From `first_negative` on, they are those of k - n.
extern "C" __global__ void frequencies(double* out, Index count, Index first_negative, Index n, double spacing) {
  Index k = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (k < count) out[k] = (k < first_negative ? k : k - n) * spacing;
}
