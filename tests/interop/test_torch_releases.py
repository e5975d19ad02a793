"""What differs between PyTorch's releases and shows on host tensors, so that it can be run with each and no GPU."""

import importlib.util

import pytest

from support import python

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")

SCRIPT = """
import numpy as np, cudrv
from ml_dtypes import bfloat16, float8_e4m3fn
kernel = cudrv.compile("#include <cuda_fp16.h>\\n__global__ void k(__half* x) { *x = __float2half(1.5f); }").kernel("k")
kernel(x := cudrv.zeros(1, "f2"), threads=1)
import torch
from cudrv.interop.libraries.torch_fields import find_fields

target = torch.zeros(1, dtype=torch.half)
cudrv.memcpy(target, x)
print(target.item(), target._version, find_fields(target) is not None)
values = torch.arange(6.0).reshape(2, 3).t()
tensors = torch.nn.Parameter(values), values.bfloat16(), values.to(torch.float8_e4m3fn)
for dtype, tensor in zip(("f4", bfloat16, float8_e4m3fn), tensors):
    cudrv.memcpy(copy := cudrv.empty((3, 2), dtype), tensor)
    print(*copy.to_host().astype(int).ravel())
"""


@pytest.mark.parametrize("first", ["torch", "cudrv"])
def test_either_order_of_import_compiles_and_copies_every_kind_of_tensor(first, empty_cache):
    assert python("-c", f"import {first}{SCRIPT}").stdout.splitlines() == ["1.5 1 True", *["0 3 1 4 2 5"] * 3]
