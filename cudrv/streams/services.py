"""What contexts, streams and arrays need from the packages above them.

The public API refers to itself: `Context.table` gives a `DeviceArray`, whose `copy` launches a kernel, which takes
`DeviceArray`s. This protocol is the one way up. `cudrv/runtime/wiring.py` implements and installs it, and each context
has it as `_services`. The types of the packages above are `Any` here.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol


class Services(Protocol):
    def open_context(self, device: Any) -> Any:
        """Return the context of a device, an index or a `ContextHandle`; for None, that of the thread or device 0."""

    def equip(self, context: Any) -> None:
        """Give a new context its array type, its stager, its tables and its allocator's reclaimers."""

    def access(self, stream: Any, reads: Iterable[Any], writes: Iterable[Any]) -> AbstractContextManager[Any]:
        """Implement `Stream.access`."""

    def packed_copy(self, array: Any, stream: Any) -> Any:
        """Queue a copy into a new C-contiguous array, and return that."""

    def fill(self, array: Any, element: bytes, stream: Any) -> None:
        """Queue the writing of one element's bytes to every element."""

    def memcpy(self, dst: Any, src: Any, *, stream: Any) -> None:
        """Implement `cudrv.memcpy`."""

    def memcpy_async(self, dst: Any, src: Any, *, stream: Any = None) -> object:
        """Implement `cudrv.memcpy_async`."""

    def export_capsule(self, array: Any, stream: Any, max_version: tuple[int, int] | None, copy: bool | None) -> object:
        """Return a DLPack capsule."""

    def export_interface(self, array: Any) -> dict[str, Any]:
        """Return the value of `__cuda_array_interface__`."""
