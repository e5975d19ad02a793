// Cuts a signal into `count` overlapping frames of `length` samples, `step` apart, and multiplies each by a window.
__global__ void frame_window(const float* signal, const float* window, float* frames, int length, int step, int count) {
  int sample = blockIdx.x * blockDim.x + threadIdx.x;
  int frame = blockIdx.y * blockDim.y + threadIdx.y;
  if (sample < length && frame < count) {
    frames[(size_t)frame * length + sample] = signal[(size_t)frame * step + sample] * window[sample];
  }
}
