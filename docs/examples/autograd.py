"""A kernel as a PyTorch autograd function. Its launches run on PyTorch's current stream."""

from pathlib import Path
from typing import Any

import torch

import cudrv

TYPES = {torch.float32: "float", torch.float64: "double"}
MODULE = cudrv.compile_file(
    Path(__file__).with_name("snake.cu"),
    instances=[f"{name}<{c_type}>" for name in ("snake", "snake_backward") for c_type in TYPES.values()],
)


def run(name: str, *inputs: torch.Tensor) -> torch.Tensor:
    inputs = tuple(tensor.contiguous() for tensor in inputs)
    out = torch.empty_like(inputs[0])
    MODULE.kernel(f"{name}<{TYPES[out.dtype]}>")(*inputs, out, out.numel(), threads=out.numel())
    return out


class Snake(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x)
        return run("snake", x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> torch.Tensor:
        return run("snake_backward", *ctx.saved_tensors, upstream)


if __name__ == "__main__":
    x = torch.linspace(-2, 2, 5, device="cuda", requires_grad=True)
    Snake.apply(x).sum().backward()
    print(x.grad)
