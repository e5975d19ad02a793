"""The CUDA sources that ship with cudrv."""
