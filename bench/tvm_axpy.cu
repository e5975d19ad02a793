// The launcher that tvm-ffi's users write. The benchmark puts axpy.cu before it.
void launch(float a, tvm::ffi::TensorView x, tvm::ffi::TensorView y, int n) {
  auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(x.device().device_type, x.device().device_id));
  axpy<<<1, n, 0, stream>>>(a, static_cast<float*>(x.data_ptr()), static_cast<float*>(y.data_ptr()), n);
}
