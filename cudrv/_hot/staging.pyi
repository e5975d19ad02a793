from cudrv._hot.array import HostMemory
from cudrv._hot.native import Owned
from cudrv._hot.timeline import Timeline

LANE_BYTES: int
MAX_LANES: int

class Lane:
    def __init__(self, memory: HostMemory, first: Owned, second: Owned) -> None: ...

class StagerCore:
    _timeline: Timeline | None
    _lanes: tuple[Lane, ...]
    _threads: int
