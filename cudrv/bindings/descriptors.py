"""The driver's texture objects, CUDA arrays and tensor maps."""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

from cudrv.bindings import driver, libraries

TEXEL_FORMATS = {"uint8": 1, "uint16": 2, "uint32": 3, "int8": 8, "int16": 9, "int32": 10, "float16": 16, "float32": 32}
ADDRESS_MODES = ("wrap", "clamp", "mirror", "border")
FILTERS = ("point", "linear")
TENSOR_TYPES = {
    name: code
    for code, name in enumerate(
        ["uint8", "uint16", "uint32", "int32", "uint64", "int64", "float16", "float32", "float64", "bfloat16"]
    )
}
SWIZZLES = (None, 32, 64, 128)
TENSOR_MAP_BYTES = 128

_READ_AS_INTEGER, _NORMALIZED_COORDINATES = 1, 2


class Texel(NamedTuple):
    dtype: str
    channels: int


def _cuda() -> Any:
    return libraries.bindings("driver")


def _with_texel(description: Any, texel: Texel) -> Any:
    description.format, description.numChannels = _cuda().CUarray_format(TEXEL_FORMATS[texel.dtype]), texel.channels
    return description


def linear_resource(ptr: int, texel: Texel, nbytes: int) -> Any:
    resource = _cuda().CUDA_RESOURCE_DESC()
    resource.resType = _cuda().CUresourcetype.CU_RESOURCE_TYPE_LINEAR
    linear = _with_texel(resource.res.linear, texel)
    linear.devPtr, linear.sizeInBytes = ptr, nbytes
    return resource


def pitched_resource(ptr: int, texel: Texel, height: int, width: int, pitch: int) -> Any:
    resource = _cuda().CUDA_RESOURCE_DESC()
    resource.resType = _cuda().CUresourcetype.CU_RESOURCE_TYPE_PITCH2D
    pitched = _with_texel(resource.res.pitch2D, texel)
    pitched.devPtr, pitched.height, pitched.width, pitched.pitchInBytes = ptr, height, width, pitch
    return resource


def array_resource(array: int) -> Any:
    resource = _cuda().CUDA_RESOURCE_DESC()
    resource.resType, resource.res.array.hArray = _cuda().CUresourcetype.CU_RESOURCE_TYPE_ARRAY, array
    return resource


def create_array(texel: Texel, shape: Sequence[int]) -> int:
    description = _cuda().CUDA_ARRAY3D_DESCRIPTOR()
    description.Depth, description.Height, description.Width = shape
    description.Format, description.NumChannels = _cuda().CUarray_format(TEXEL_FORMATS[texel.dtype]), texel.channels
    return driver.query("cuArray3DCreate", description)


def copy_to_array(array: int, ptr: int, depth: int, height: int, row_bytes: int, stream: int) -> None:
    """Queue a copy from packed device memory."""
    copy, kinds = _cuda().CUDA_MEMCPY3D(), _cuda().CUmemorytype
    copy.srcMemoryType, copy.srcDevice, copy.srcPitch, copy.srcHeight = (
        kinds.CU_MEMORYTYPE_DEVICE,
        ptr,
        row_bytes,
        height,
    )
    copy.dstMemoryType, copy.dstArray = kinds.CU_MEMORYTYPE_ARRAY, array
    copy.WidthInBytes, copy.Height, copy.Depth = row_bytes, height, depth
    driver.call("cuMemcpy3DAsync", copy, stream)


def create_texture(resource: Any, filter: str, addresses: Sequence[str], normalized: bool, as_integers: bool) -> int:
    """`addresses` has the mode for x, y and z."""
    description = _cuda().CUDA_TEXTURE_DESC()
    description.addressMode = [_cuda().CUaddress_mode(ADDRESS_MODES.index(mode)) for mode in addresses]
    description.filterMode = _cuda().CUfilter_mode(FILTERS.index(filter))
    description.flags = _READ_AS_INTEGER * as_integers | _NORMALIZED_COORDINATES * normalized
    return driver.query("cuTexObjectCreate", resource, description, None)


def encode_tensor_map(
    ptr: int,
    dtype: str,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int | None,
    fills_nan: bool,
) -> bytes:
    """The axes are innermost first, and `strides` is in bytes, without the first."""
    cuda = _cuda()
    encoded = driver.result(
        "cuTensorMapEncodeTiled",
        cuda.CUtensorMapDataType(TENSOR_TYPES[dtype]),
        len(shape),
        ptr,
        [*map(cuda.cuuint64_t, shape)],
        # The driver wants a list even where there is no stride.
        [*map(cuda.cuuint64_t, strides or [0])],
        [*map(cuda.cuuint32_t, box)],
        [cuda.cuuint32_t(1) for _ in shape],
        cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        cuda.CUtensorMapSwizzle(SWIZZLES.index(swizzle)),
        cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        cuda.CUtensorMapFloatOOBfill(int(fills_nan)),
    )
    return ctypes.string_at(encoded.getPtr(), TENSOR_MAP_BYTES)
