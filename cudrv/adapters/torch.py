"""How PyTorch calls cudrv."""

from cudrv.adapters.torch_memory import mem_pool

__all__ = ["mem_pool"]
