"""`DeviceArray`: the methods that need not be fast. Its fields are in `_array`."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self, SupportsIndex, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cudrv.arrays import views
from cudrv.arrays._array import ArrayCore
from cudrv.arrays._dtype import dtype_info_of
from cudrv.arrays.views import ShapeLike
from cudrv.bindings.dlpack import CPU, CUDA
from cudrv.streams._selection import stream_in
from cudrv.streams.context import Context
from cudrv.streams.stream import AnyStream


class DeviceArray(ArrayCore):
    """An n-dimensional array in GPU memory, with NumPy's views and no arithmetic.

    Make one with `empty`, `zeros`, `full`, `to_device`, `asarray` or `from_pointer`. cudrv orders the work on an array
    and its views, so the result is that of program order, whichever streams and threads queue it.
    """

    __slots__ = ("__weakref__",)

    context: Context
    """The context that its memory belongs to."""

    def __getitem__(self, key: Any) -> Self:
        """Return a view, by NumPy's basic indexing.

        Args:
            key: An integer, slice, None or ellipsis, or a tuple of these.

        Raises:
            IndexError: An index is out of bounds, or there are too many.
            TypeError: The key needs advanced indexing, as a list or an array does.
        """
        return self._view(*views.indexed(self.shape, self.strides, key), self.dtype)

    def reshape(self, *shape: ShapeLike) -> Self:
        """Return a view of the same elements with another shape.

        Args:
            *shape: The new extents, separately or as one sequence. One may be -1, to be inferred.

        Raises:
            ValueError: The number of elements differs, or the strides allow no such view (NumPy would copy).
        """
        extents = shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape
        wanted = views.resolved(tuple(map(cast(Callable[[Any], int], operator.index), extents)), self.size)
        return self._view(
            0, wanted, views.reshaped_strides(self.shape, self.strides, self.itemsize, wanted), self.dtype
        )

    def view(self, dtype: DTypeLike) -> Self:
        """Return a view of the same bytes as another dtype.

        Args:
            dtype: The new dtype. If its size differs, the last axis grows or shrinks.

        Raises:
            ValueError: The size differs, and the last axis is not contiguous or does not divide into the new elements.
        """
        new = dtype_info_of(dtype).dtype
        return self._view(0, *views.reinterpreted(self.shape, self.strides, self.itemsize, new.itemsize), new)

    @property
    def T(self) -> Self:
        """A view with the axes reversed."""
        return self._view(0, self.shape[::-1], self.strides[::-1], self.dtype)

    def frames(self, length: SupportsIndex, step: SupportsIndex) -> Self:
        """Return a view of the last axis as sliding windows.

        Args:
            length: The number of elements in a frame.
            step: The number of elements from the start of one frame to the start of the next.

        Returns:
            A view whose last two axes are (frames, length). It is read-only if the frames overlap. Trailing elements
                that do not fill a frame are left out.

        Raises:
            ValueError: The array is 0-d, `length` or `step` is not positive, or no frame fits.
        """
        length, step = operator.index(length), operator.index(step)
        shape, strides = views.framed(self.shape, self.strides, length, step)
        return self._view(0, shape, strides, self.dtype, readonly=step < length and shape[-2] > 1)

    def untracked(self) -> Self:
        """Return a view whose uses do not wait for one another, so that many streams can work on disjoint slices.

        Those uses still wait for earlier work on ordinary views, and later work on ordinary views waits for them.
        """
        return self._untracked()

    def copy(self, *, stream: AnyStream = None) -> Self:
        """Queue a copy into a new array.

        Args:
            stream: The stream to copy on. Defaults to the current one.

        Returns:
            A writable, C-contiguous array.
        """
        return cast(Self, self.context._services.packed_copy(self, stream_in(self.context, stream)))

    def fill(self, value: Any, *, stream: AnyStream = None) -> None:
        """Queue a write of one value to every element.

        Args:
            value: The value, which is converted to the array's dtype as NumPy would.
            stream: The stream to fill on. Defaults to the current one.

        Raises:
            ValueError: The array is read-only, or the value is outside the range of its integer dtype.
            TypeError: NumPy cannot convert the value.
        """
        if self.readonly:
            raise ValueError(f"cannot fill a read-only array{self._why_read_only}")
        element = np.zeros((), self.dtype)
        try:
            # NumPy checks the range of Python's numbers, but wraps its own round.
            element[()] = value.item() if isinstance(value, np.integer) else value
        except OverflowError as error:
            raise ValueError(f"cannot fill an array of {self.dtype}: {error}") from None
        self.context._services.fill(self, element.tobytes(), stream_in(self.context, stream))

    def to_host(self, out: NDArray[Any] | None = None, *, stream: AnyStream = None) -> NDArray[Any]:
        """Copy the array to the host, after waiting for the work that writes it.

        Args:
            out: A NumPy array of the same shape and dtype to copy into. Defaults to a new one.
            stream: The stream to copy on. Defaults to the current one.

        Returns:
            `out`, or the new array.

        Raises:
            TypeError: `out` is not a NumPy array, or has another dtype.
            ValueError: `out` has another shape, or is read-only.
            CaptureError: The stream is capturing.
        """
        if out is None:
            out = np.empty(self.shape, self.dtype)
        elif not isinstance(out, np.ndarray):
            raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
        self.context._services.memcpy(out, self, stream=stream)
        return out

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Export the array as a DLPack capsule.

        Args:
            stream: The consumer's stream. Until the consumer drops the export, cudrv orders its own work on the array
                against that stream. None means the legacy stream, and -1 skips the wait for queued work.
            max_version: The newest DLPack version that the consumer reads.
            dl_device: The array's own device, or the CPU for a copy on the host.
            copy: True to export a copy; False to forbid one. A read-only array is always copied.

        Raises:
            BufferError: DLPack cannot describe the array or share it with `dl_device`, or a consumer would crash on it.
        """
        if dl_device is None or tuple(dl_device) == self.__dlpack_device__():
            return self.context._services.export_capsule(self, stream, max_version, copy)
        if dl_device[0] != CPU or copy is False:
            raise BufferError(f"an array on device {self.context.device.index} cannot be shared with {dl_device}")
        # Before 2.1, NumPy makes only unversioned capsules, which DLPack lets a producer give to any consumer.
        if max_version and np.lib.NumpyVersion(np.__version__) >= "2.1.0":
            return self.to_host().__dlpack__(max_version=max_version)
        return self.to_host().__dlpack__()

    def __dlpack_device__(self) -> tuple[int, int]:
        """Return DLPack's device type for CUDA, and the device's index."""
        return CUDA, self.context.device.index

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """The CUDA Array Interface, version 3.

        Once it has been read, cudrv orders its work on this array against the default stream and the current streams of
        PyTorch and CuPy, for as long as the array lives. For a read-only array it describes a copy.
        """
        return self.context._services.export_interface(self)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> NoReturn:
        raise TypeError("a device array has no truth value; look at its .to_host(), or its .size")

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("NumPy cannot read device memory; copy it with .to_host()")

    def __repr__(self) -> str:
        return f"<cudrv.DeviceArray {self.shape} {self.dtype} on device {self.context.device.index}>"
