"""Kernels as PyTorch's operators, and device arrays as its tensors."""

from typing import Any

import torch

import cudrv
from cudrv.adapters.torch_memory import mem_pool
from cudrv.adapters.torch_operators import op
from cudrv.interop.exports import capsule_for
from cudrv.interop.libraries.torch import library

__all__ = ["mem_pool", "op", "tensor"]

_library = library(torch.Tensor)


def tensor(array: Any) -> torch.Tensor:
    """Return a tensor over a device array's memory, as `torch.from_dlpack` does, in less time.

    Args:
        array: A device array, or anything else that `cudrv.asarray` takes. A read-only one is copied.

    Returns:
        A tensor that keeps the memory alive, and is ordered with PyTorch's current stream.

    Raises:
        BufferError: PyTorch cannot take the array's dtype, strides or alignment.
    """
    if type(array) is not cudrv.DeviceArray:
        array = cudrv.asarray(array)
    return torch.from_dlpack(capsule_for(array, _library))
