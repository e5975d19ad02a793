"""Fit a sine under `torch.compile`, with a model whose middle layer is fused_layer.cu."""

from pathlib import Path
from typing import Any

import torch

import cudrv
from cudrv.adapters.torch import op

module = cudrv.compile_file(Path(__file__).with_name("fused_layer.cu"))
forward, backward = op(module.kernel("forward")), op(module.kernel("backward"))


class FusedLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        x = x.contiguous()
        y = torch.empty_like(x)
        forward(x, bias, y, len(bias), x.numel(), threads=x.numel())
        ctx.save_for_backward(x, bias)
        return y

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x, bias = ctx.saved_tensors
        x_gradient, bias_gradient = torch.empty_like(x), torch.zeros_like(bias)
        backward(x, bias, upstream.contiguous(), x_gradient, bias_gradient, len(bias), x.numel(), threads=x.numel())
        return x_gradient, bias_gradient


def loss(weights: list[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    first, bias, last = weights
    return (FusedLayer.apply(x @ first, bias) @ last - torch.sin(3 * x)).square().mean()


if __name__ == "__main__":
    torch.manual_seed(0)
    x = torch.linspace(-1, 1, 256, device="cuda")[:, None]
    weights = [torch.randn(shape, device="cuda", requires_grad=True) for shape in ((1, 32), (32,), (32, 1))]
    optimizer, compiled = torch.optim.Adam(weights, 0.05), torch.compile(loss, fullgraph=True, mode="reduce-overhead")
    for _ in range(300):
        optimizer.zero_grad()
        (error := compiled(weights, x)).backward()
        optimizer.step()
    print(f"mean squared error: {error.item():.4f}")
