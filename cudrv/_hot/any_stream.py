"""The type of a `stream=` argument."""

from typing import Protocol

from cudrv._hot.selection import StreamCore


class OtherStream(Protocol):
    """Another library's stream, such as PyTorch's or CuPy's."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


AnyStream = StreamCore | OtherStream | None
