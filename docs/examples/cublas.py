"""cuBLAS through ctypes, on cudrv's arrays and streams. It needs the nvidia-cublas package."""

import ctypes
import threading
from ctypes import byref, c_float, c_void_p

import numpy as np
from cuda import pathfinder

import cudrv

CUBLAS = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
NO_TRANSPOSE = 0


def call(name: str, *arguments: object) -> None:
    if status := getattr(CUBLAS, name)(*arguments):
        raise RuntimeError(f"{name} failed with status {status}")


class Blas:
    """A cuBLAS handle in `cudrv.context()`."""

    def __init__(self) -> None:
        self._handle = c_void_p()
        # The handle's stream is state that threads would share.
        self._lock = threading.Lock()
        with cudrv.current_stream().access():
            call("cublasCreate_v2", byref(self._handle))

    def matmul(self, a: cudrv.DeviceArray, b: cudrv.DeviceArray) -> cudrv.DeviceArray:
        """Queue `a @ b`, for C-contiguous float32 matrices."""
        (m, k), (rows, n) = a.shape, b.shape
        if k != rows or not all(x.contiguous and x.dtype == np.float32 for x in (a, b)):
            raise ValueError(f"cannot multiply {a!r} by {b!r}")
        c = cudrv.empty((m, n), "f4")
        one, zero = byref(c_float(1)), byref(c_float(0))
        with self._lock, cudrv.current_stream().access(reads=[a, b], writes=[c]) as stream:
            call("cublasSetStream_v2", self._handle, c_void_p(stream.handle))
            # cuBLAS is column-major, so it is asked for the transpose, b.T @ a.T.
            operands = one, c_void_p(b.ptr), n, c_void_p(a.ptr), k, zero, c_void_p(c.ptr), n
            call("cublasSgemm_v2", self._handle, NO_TRANSPOSE, NO_TRANSPOSE, n, m, k, *operands)
        return c


if __name__ == "__main__":
    matrix = cudrv.to_device(np.array([[1, 2], [3, 4]], "f4"))
    print(Blas().matmul(matrix, matrix).to_host())
