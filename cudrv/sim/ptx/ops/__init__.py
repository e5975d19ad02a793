"""The opcodes, by family. Importing a family registers its decoders."""

from cudrv.sim.ptx.ops import atomics, bits, compare, control, convert, floats, integers, moves, textures, warps

__all__ = ["atomics", "bits", "compare", "control", "convert", "floats", "integers", "moves", "textures", "warps"]
