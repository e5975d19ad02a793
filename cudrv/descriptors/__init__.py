"""Textures and tensor maps: the hardware's own descriptions of an array, which kernels take as arguments."""
