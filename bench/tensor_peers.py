"""The peers that launch axpy.cu on PyTorch's tensors. Each gives a burst of calls."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any


def triton_burst(x: Any, y: Any, n: int) -> Callable[[int], None]:
    from triton_axpy import axpy

    def burst(calls: int) -> None:
        launch = axpy[(1,)]
        for _ in range(calls):
            launch(2.0, x, y, n, n)

    return burst


@functools.cache
def _tvm_module() -> Any:
    import tvm_ffi.cpp

    sources = [Path(__file__).with_name(name).read_text() for name in ("axpy.cu", "tvm_axpy.cu")]
    return tvm_ffi.cpp.load_inline("axpy", cuda_sources=sources, functions=["launch"])


def tvm_burst(x: Any, y: Any, n: int) -> Callable[[int], None]:
    launch = _tvm_module().launch

    def burst(calls: int) -> None:
        for _ in range(calls):
            launch(2.0, x, y, n)

    return burst
