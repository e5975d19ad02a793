"""cuFFT through raw ctypes."""

import ctypes
import functools

import numpy as np
from cuda import pathfinder

FORWARD, INVERSE = -1, 1
INVALID_PLAN, INVALID_VALUE, EXEC_FAILED, SETUP_FAILED, NO_WORKSPACE, NOT_SUPPORTED = 1, 4, 6, 7, 13, 16

_DATA_TYPES = {"float32": 0, "float64": 1, "complex64": 4, "complex128": 5}


@functools.cache
def library():
    return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cufft").abs_path)


def _longs(values):
    return None if values is None else (ctypes.c_longlong * len(values))(*values)


class Plan:
    """A plan with a work area of its own. Each of `layouts` is (extents, stride, distance)."""

    def __init__(self, cuda, lengths, source, target, batch=1, layouts=((None, 1, 0), (None, 1, 0)), work_area=True):
        handle, work_bytes = ctypes.c_int(), ctypes.c_size_t()
        assert library().cufftCreate(ctypes.byref(handle)) == 0
        self.handle = handle.value
        cuda.callback(self.destroy)
        assert library().cufftSetAutoAllocation(handle, 0) == 0
        types = [_DATA_TYPES[np.dtype(dtype).name] for dtype in (source, target)]
        sides = []
        for (extents, stride, distance), code in zip(layouts, types, strict=True):
            sides += [_longs(extents), ctypes.c_longlong(stride), ctypes.c_longlong(distance), code]
        rest = ctypes.c_longlong(batch), ctypes.byref(work_bytes), max(types)
        assert library().cufftXtMakePlanMany(handle, len(lengths), _longs(lengths), *sides, *rest) == 0
        self.work_bytes = work_bytes.value
        if work_area and self.work_bytes:
            assert library().cufftSetWorkArea(handle, ctypes.c_void_p(cuda.empty(self.work_bytes))) == 0

    def execute(self, source, target, direction=FORWARD, stream=0):
        assert library().cufftSetStream(self.handle, ctypes.c_void_p(int(stream))) == 0
        return library().cufftXtExec(self.handle, ctypes.c_void_p(source), ctypes.c_void_p(target), direction)

    def destroy(self):
        if self.handle is not None:
            assert library().cufftDestroy(self.handle) == 0
            self.handle = None
