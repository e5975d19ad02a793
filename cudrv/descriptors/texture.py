"""`Texture`."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

from cudrv.arrays._array import DescriptorCore, MirrorCore, empty
from cudrv.arrays.device_array import DeviceArray
from cudrv.bindings import descriptors, driver
from cudrv.bindings.descriptors import ADDRESS_MODES, FILTERS
from cudrv.copies import strided
from cudrv.descriptors.texels import texels_of
from cudrv.interop.imports import asarray
from cudrv.kernels.refusal import RefusalError
from cudrv.memory.allocator import Allocator
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._operation import mark_work
from cudrv.streams._selection import stream_in
from cudrv.streams.stream import AnyStream, refuse_in_capture

_HANDLE_BYTES = 8
_FUNCTIONS = {"fetch": "tex1Dfetch", "1d": "tex1D", "2d": "tex2D", "3d": "tex3D"}


class Texture(DescriptorCore):
    """A texture over an array of one to three axes, for a kernel's `cudaTextureObject_t`.

    It is a view: a launch counts as a read of the array, and sees what earlier work has written there. The array's last
    axis is the texture's x. A launch that would read it with the wrong `tex` function or type is refused.

    Args:
        array: A device array, cudrv's or another library's, of float32, float16, or integers of up to 32 bits. A record
            of two or four of one of those, or a complex64, is one texel. Integers of 8 or 16 bits that a kernel reads
            as floats are scaled to 0 to 1, or to -1 to 1 if they are signed.
        filter: "point", or "linear" to interpolate between texels.
        address: What lies outside the array: "clamp", "border" (zeros), or with `normalized` "wrap" or "mirror". A
            sequence has one for each axis.
        normalized: True for coordinates from 0 to 1.
        copy: True for a texture over a copy of the array, which may then have any layout.
        channels: 2 or 4 if the array's last axis holds the components of one texel.
        read_by: The function and the kind of number by which kernels read it, such as "tex1D<float>" or "tex2D<int>".
            It is needed only where their PTX does not show that.
        stream: The stream of the copy. Defaults to the current one.

    Raises:
        TypeError: The array is not on a GPU, or a texture cannot hold its dtype.
        ValueError: The options do not go together, the array is empty or too large, or its layout needs `copy`.
    """

    shape: tuple[int, ...]
    """The number of texels along each axis."""

    def __init__(
        self,
        array: Any,
        filter: str = "point",
        address: str | Sequence[str] = "clamp",
        normalized: bool = False,
        copy: bool = False,
        *,
        channels: int = 1,
        read_by: str | None = None,
        stream: AnyStream = None,
    ) -> None:
        if isinstance(array, MirrorCore) and not copy:
            raise TypeError("a Mirrored moves between buffers, so a texture cannot be a view of it; give copy=True")
        texels, self._texel = texels_of(asarray(array), channels, copy)
        self.shape, self._filter, self._normalized = texels.shape, filter, bool(normalized)
        self._addresses = self._checked_addresses(address)
        possible = self._possible_ways(texels)
        self._ways = [way for way in possible if read_by in (None, _spelt([way], ""))]
        if not self._ways:
            raise ValueError(f"read_by must be {_spelt(possible, 'or')} for this texture, got {read_by!r}")
        if copy and texels.ndim < 3:
            texels = _with_aligned_rows(texels, stream)
        elif not copy:
            _check_layout(texels)
        self._handles: dict[str, int] = {}
        self._cuda_arrays: list[tuple[int, int]] = []
        queue, accesses = texels.context._release_queue, AccessLog()
        queue.bound_backlog()
        destroy = functools.partial(_destroy, self._handles, self._cuda_arrays, texels.context.allocator)
        self._owned = queue.own(0, destroy, accesses)
        if texels.ndim == 3:
            self._copy_to_cuda_array(texels, accesses, stream)
            texels = empty(0, "u1", stream=stream_in(texels.context, stream))
        with queue.relaxed_capture():
            for way in self._ways:
                self._handles[way] = self._create(texels, way)
        super().__init__(_HANDLE_BYTES, texels, False, accesses)

    @property
    def handle(self) -> int:
        """The raw `CUtexObject`. Without `read_by`, it is for integers and `tex1Dfetch` where the options allow."""
        return self._handle_for(self._ways[0])

    def _handle_for(self, way: str) -> int:
        if way not in self._handles:
            # Closing the context has destroyed them.
            self._array.context._raw.check()
        return self._handles[way]

    def _checked_addresses(self, address: str | Sequence[str]) -> list[str]:
        """Return the modes for x, y and z."""
        modes = [address] * len(self.shape) if isinstance(address, str) else list(address)
        if len(modes) != len(self.shape) or any(mode not in ADDRESS_MODES for mode in modes):
            raise ValueError(f"address must be one of {ADDRESS_MODES}, or one for each axis, got {address!r}")
        if not self._normalized and not {"wrap", "mirror"}.isdisjoint(modes):
            raise ValueError('the address modes "wrap" and "mirror" need normalized=True; the hardware would clamp')
        # One axis is a single row, which a border above and below would dim.
        return [*reversed(modes), "clamp", "clamp"][:3]

    def _possible_ways(self, texels: DeviceArray) -> list[str]:
        """Return the ways in which kernels can read it, each of which needs its own handle. The usual one is first."""
        if self._filter not in FILTERS:
            raise ValueError(f"filter must be one of {FILTERS}, got {self._filter!r}")
        dtype = self._texel.dtype
        types = ["int"] * ("int" in dtype and self._filter == "point") + ["float"] * (not dtype.endswith("int32"))
        if not types:
            raise ValueError(f'the hardware cannot interpolate {dtype}; use filter="point", or float32')
        limit = functools.partial(_attribute, texels)
        most = {
            1: [limit("2d_linear_width")],
            2: [limit("2d_linear_height"), limit("2d_linear_width")],
            3: [limit("3d_depth"), limit("3d_height"), limit("3d_width")],
        }[texels.ndim]
        functions = [f"{texels.ndim}d"] * all(map(int.__le__, texels.shape, most))
        if texels.ndim == 1 and self._filter == "point" and not self._normalized:
            most = [limit("1d_linear_width")]
            functions = ["fetch"] * (texels.size <= most[0]) + functions
        if not functions:
            raise ValueError(f"such a texture can have a shape of at most {tuple(most)}, got {texels.shape}")
        return [f"{function} {kind}" for function in functions for kind in types]

    def _copy_to_cuda_array(self, texels: DeviceArray, accesses: AccessLog, given: AnyStream) -> None:
        context, stream = texels.context, stream_in(texels.context, given)
        refuse_in_capture(stream, "Making a texture of three axes")
        packed = texels if texels.contiguous else strided.packed(texels, stream)
        create = functools.partial(descriptors.create_array, self._texel, texels.shape)
        self._cuda_arrays.append((handle := context.allocator._allocate_outside(texels.nbytes, create), texels.nbytes))
        with context._services.access(stream, [packed], []), context._release_queue.relaxed_capture():
            depth, height, width = texels.shape
            descriptors.copy_to_array(
                handle, packed.ptr, depth, height, width * texels.itemsize, stream._timeline.handle
            )
        mark_work(stream._timeline, accesses, True)

    def _create(self, texels: DeviceArray, way: str) -> int:
        if way.startswith("3d"):
            resource = descriptors.array_resource(self._cuda_arrays[0][0])
        elif way.startswith("fetch"):
            resource = descriptors.linear_resource(texels.ptr, self._texel, texels.nbytes)
        else:
            height, width = (1, *texels.shape)[-2:]
            pitch = texels.strides[0] if height > 1 else _aligned_row_bytes(texels)
            resource = descriptors.pitched_resource(texels.ptr, self._texel, height, width, pitch)
        as_integers = way.endswith("int")
        return descriptors.create_texture(resource, self._filter, self._addresses, self._normalized, as_integers)

    def _bytes_for(self, reads: Sequence[str], are_its_own: bool) -> bytes:
        fitting = [way for way in self._ways if way in reads] if reads else self._ways
        if not fitting or (are_its_own and len(reads) > 1):
            expected = f"a texture for {_spelt(reads, 'and' if are_its_own else 'or')}"
            raise RefusalError(f"{self!r}, which serves {_spelt(self._ways, 'or')}", expected)
        if len(fitting) > 1:
            problem = f"one that the kernel may read by {_spelt(fitting, 'or')}. Give the Texture read_by="
            raise RefusalError(problem, "a texture that is read in one way")
        return self._handle_for(fitting[0]).to_bytes(_HANDLE_BYTES, "little")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Texture cannot be pickled or copied; pickle its array, and make the texture again")

    def __repr__(self) -> str:
        dtype, channels = self._texel
        return f"<cudrv.Texture {self.shape} of {f'{channels} x ' * (channels > 1)}{dtype}, filter={self._filter}>"


def _spelt(ways: Sequence[str], word: str) -> str:
    return f" {word} ".join(f"{_FUNCTIONS.get(function, function)}<{kind}>" for function, kind in map(str.split, ways))


def _attribute(texels: DeviceArray, name: str) -> int:
    return texels.context.device.attribute(f"maximum_texture{name}")


def _aligned_row_bytes(texels: DeviceArray) -> int:
    step = texels.context.device.attribute("texture_pitch_alignment")
    return math.ceil(texels.shape[-1] * texels.itemsize / step) * step


def _check_layout(texels: DeviceArray) -> None:
    device, row_bytes = texels.context.device, texels.shape[-1] * texels.itemsize
    alignment, step = device.attribute("texture_alignment"), device.attribute("texture_pitch_alignment")
    pitch, most = texels.strides[0], _attribute(texels, "2d_linear_pitch")
    if texels.ndim == 3:
        problem = "the hardware keeps three axes in a layout of its own"
    elif texels.shape[-1] > 1 and texels.strides[-1] != texels.itemsize:
        problem = "its last axis is strided"
    elif texels.ptr % alignment:
        problem = f"its address is not a multiple of {alignment}"
    elif texels.ndim == 2 and len(texels) > 1 and (pitch % step or not row_bytes <= pitch <= most):
        problem = f"its rows are {pitch} bytes apart, which is not a multiple of {step} from {row_bytes} to {most}"
    else:
        return
    raise ValueError(f"a texture cannot be a view of this array: {problem}. Give copy=True.")


def _with_aligned_rows(texels: DeviceArray, given: AnyStream) -> DeviceArray:
    """Queue a copy into memory that a texture can be a view of."""
    stream, pitch = stream_in(texels.context, given), _aligned_row_bytes(texels)
    alignment = texels.context.device.attribute("texture_alignment")
    memory = empty(math.prod(texels.shape[:-1]) * pitch + alignment, "u1", stream=stream)
    copy = memory._view(-memory.ptr % alignment, texels.shape, (pitch, texels.itemsize)[-texels.ndim :], texels.dtype)
    strided.copy(copy, texels, stream)
    return copy


def _destroy(handles: dict[str, int], cuda_arrays: list[tuple[int, int]], allocator: Allocator, _: int) -> None:
    while handles:
        driver.call("cuTexObjectDestroy", handles.popitem()[1])
    while cuda_arrays:
        handle, nbytes = cuda_arrays.pop()
        driver.call("cuArrayDestroy", handle)
        allocator._note_freed_outside(nbytes)
