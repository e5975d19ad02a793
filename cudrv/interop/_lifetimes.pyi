from collections.abc import Sequence

from cudrv.arrays._array import ArrayCore
from cudrv.interop.storage import Storage
from cudrv.ordering._access_log import AccessLog, ForeignStream
from cudrv.ordering._timeline import Timeline
from cudrv.streams._selection import ContextCore

class ImportedMemory(AccessLog):
    def __init__(
        self,
        context: ContextCore,
        start: int,
        end: int,
        owner: object,
        storage: Storage | None,
        foreign: ForeignStream | None,
        own_stream: Timeline | None,
        host_may_touch: bool,
    ) -> None: ...

class ExportedMemory:
    def __init__(
        self, array: ArrayCore, timeline: Timeline, stream: object, current_streams: Sequence[ForeignStream]
    ) -> None: ...

def release_ended_exports(context: ContextCore, all_of_them: bool) -> None: ...
def count_lent(context: ContextCore) -> int: ...
def forget_exports(context: ContextCore) -> None: ...

class LentMemory:
    def __init__(self, array: ArrayCore, timeline: Timeline, stream: object) -> None: ...
    @property
    def ptr(self) -> int: ...
