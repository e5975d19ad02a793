from typing import Any

from numpy.typing import NDArray

from cudrv._hot.any_stream import AnyStream
from cudrv._hot.array import ArrayCore
from cudrv._hot.selection import StreamCore

def copy_host(array: ArrayCore, host: NDArray[Any], upload: bool, stream: StreamCore) -> bool: ...
def copy_usual(dst: object, src: object, stream: AnyStream, wait: bool) -> StreamCore | None: ...
