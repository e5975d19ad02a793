"""From CUDA C++ source to a binary and its kernels' signatures. Nothing here needs a GPU."""
