"""Checked calls into the driver, NVRTC and cuFFT, with no policy. Nothing is imported or loaded before first use."""
