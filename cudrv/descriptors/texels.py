"""Seeing an array's elements as a texture's texels."""

from cudrv.arrays.device_array import DeviceArray
from cudrv.bindings.descriptors import TEXEL_FORMATS, Texel

_CHANNELS = (1, 2, 4)


def texels_of(array: DeviceArray, channels: int, may_copy: bool) -> tuple[DeviceArray, Texel]:
    """Return a view with one element for each texel, and what a texel holds."""
    if channels not in _CHANNELS:
        raise ValueError(f"a texel has 1, 2 or 4 channels, got {channels!r}")
    texel = _texel_of(array)
    if channels > 1:
        if texel.channels > 1 or array.shape[-1:] != (channels,):
            raise ValueError(f"channels={channels} needs numbers on a last axis of {channels}, got {array!r}")
        if array.strides[-1] != array.itemsize:
            if not may_copy:
                raise ValueError("a texture cannot be a view of this array: its channels are strided. Give copy=True.")
            array = array.copy()
        array, texel = array.view(f"V{channels * array.itemsize}")[..., 0], Texel(texel.dtype, channels)
    if not 1 <= array.ndim <= 3 or not array.size:
        raise ValueError(f"a texture has one to three axes and at least one texel, got shape {array.shape}")
    return array, texel


def _texel_of(array: DeviceArray) -> Texel:
    dtype = array.dtype
    if dtype.name == "complex64":
        return Texel("float32", 2)
    fields = [dtype[name] for name in dtype.names or ()] or [dtype]
    count = sum(each.itemsize // each.base.itemsize for each in fields)
    offsets = [place for _, place, *_ in (dtype.fields or {}).values()]
    is_packed = count * fields[0].base.itemsize == dtype.itemsize and offsets == sorted(set(offsets))
    names = {each.base.name for each in fields}
    # A record of one field stands for a type that NumPy lacks, such as bfloat16.
    if len(names) > 1 or not names <= TEXEL_FORMATS.keys() or not is_packed or count not in _CHANNELS[bool(offsets) :]:
        raise TypeError(f"a texel is 1, 2 or 4 numbers of one of {', '.join(TEXEL_FORMATS)}, got {dtype}")
    return Texel(names.pop(), count)
