"""Texture objects, CUDA arrays and tensor maps."""

import math

import numpy as np

from cudrv.sim.abi import Int, Pointer, UInt, load, serves, store
from cudrv.sim.api.pools import reserve_plain
from cudrv.sim.machine import Thread
from cudrv.sim.memory import Kind
from cudrv.sim.status import NotModelledError, require
from cudrv.sim.textures import FORMATS, CudaArray, Texels, Texture

_ARRAY, _LINEAR, _PITCHED = 0, 2, 3
_READ_AS_INTEGER, _NORMALIZED = 1, 2
_ALIGNMENT, _PITCH_ALIGNMENT = 512, 32
# By CUtensorMapDataType.
_TENSOR_SIZES = (1, 2, 4, 4, 8, 8, 2, 4, 8, 2)


def _texels(address: int, form: int, channels: int, shape: tuple[int, ...], pitch: int = 0) -> Texels:
    require(form in FORMATS and channels in (1, 2, 4) and all(shape))
    dtype = np.dtype(FORMATS[form])
    pitch = pitch or shape[0] * channels * dtype.itemsize
    strides = channels * dtype.itemsize, pitch, pitch * math.prod(shape[1:2])
    return Texels(address, dtype, channels, shape, strides[: len(shape)])


@serves("cuArray3DCreate")
def _create_array(thread: Thread, out: Pointer, description: Pointer) -> None:
    context = thread.context()
    *shape, form, channels, flags = load("QQQiII", description)
    if flags or not all(shape):
        raise NotModelledError("CUDA arrays other than plain ones of three axes")
    nbytes = _texels(0, form, channels, tuple(shape)).strides[2] * shape[2]
    reserve_plain(thread.machine, context.device, nbytes)
    base = thread.machine.memory.allocate(Kind.DEVICE, nbytes, context.device.index, context).base
    store("Q", out, thread.machine.register(CudaArray(context, _texels(base, form, channels, tuple(shape)), nbytes)))


@serves("cuArrayDestroy")
def _destroy_array(thread: Thread, handle: Pointer) -> None:
    machine, array = thread.machine, thread.machine.lookup(handle, CudaArray)
    allocation = thread.allocation_to_free(array.texels.address, Kind.DEVICE)
    machine.devices[allocation.device].used -= array.nbytes
    machine.free_now(allocation, thread.call)
    del machine.handles[handle]


@serves("cuTexObjectCreate")
def _create_texture(thread: Thread, out: Pointer, resource: Pointer, description: Pointer, view: Pointer) -> None:
    context = thread.context()
    kind, address, form, channels, width, height, pitch = load("i4xQiIQQQ", resource)
    if view or kind not in (_ARRAY, _LINEAR, _PITCHED):
        raise NotModelledError("mipmaps and resource views")
    if kind == _ARRAY:
        texels = thread.machine.lookup(address, CudaArray).texels
    elif kind == _LINEAR:
        texels = _texels(address, form, channels, (width // _texels(0, form, channels, (1,)).strides[0],))
    else:
        texels = _texels(address, form, channels, (width, height), pitch)
        require(pitch % _PITCH_ALIGNMENT == 0 and pitch >= width * texels.strides[0])
    require(kind == _ARRAY or address % _ALIGNMENT == 0)
    *modes, interpolates, flags = load("3iiI", description)
    gives_integers = texels.dtype.kind != "f" and bool(flags & _READ_AS_INTEGER or texels.dtype.itemsize == 4)
    require(not (interpolates and gives_integers))
    texture = Texture(
        context, texels, kind == _LINEAR, tuple(modes), bool(interpolates), bool(flags & _NORMALIZED), gives_integers
    )
    store("Q", out, thread.machine.register(texture))


@serves("cuTexObjectDestroy")
def _destroy_texture(thread: Thread, handle: Pointer) -> None:
    thread.machine.lookup(handle, Texture)
    del thread.machine.handles[handle]


@serves("cuTensorMapEncodeTiled")
def _encode_tensor_map(
    thread: Thread,
    out: Pointer,
    dtype: Int,
    rank: UInt,
    address: Pointer,
    shape: Pointer,
    strides: Pointer,
    box: Pointer,
) -> None:
    """No simulated instruction reads a map, so it is only checked, and holds its address."""
    thread.context()
    require(0 <= dtype < len(_TENSOR_SIZES) and 1 <= rank <= 5 and address % 16 == 0)
    extents = load(f"{rank}I", box)
    require(all(0 < extent <= 2**32 for extent in load(f"{rank}Q", shape)) and all(0 < each <= 256 for each in extents))
    require(all(stride % 16 == 0 and stride < 2**40 for stride in load(f"{rank - 1}Q", strides)))
    require(extents[0] * _TENSOR_SIZES[dtype] % 16 == 0)
    store("Q120x", out, address)
