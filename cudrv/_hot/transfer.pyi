from cudrv._hot.array import ArrayCore
from cudrv._hot.order import Record
from cudrv._hot.timeline import Timeline

def copy(
    timeline: Timeline, target: int, written: Record | None, source: int, read: Record | None, nbytes: int
) -> None: ...
def copy_to_peer(timeline: Timeline, target: ArrayCore, source: ArrayCore) -> None: ...
def copy_pitched(
    timeline: Timeline,
    target: ArrayCore,
    source: ArrayCore,
    extents: tuple[int, int, int],
    target_pitches: tuple[int, int],
    source_pitches: tuple[int, int],
) -> bool: ...
def memset(timeline: Timeline, target: int, written: Record, value: int, width: int, count: int) -> None: ...
