from cudrv.memory._free_lists import Allocation
from cudrv.ordering._access_log import AccessLog

class SharedLog(AccessLog):
    def __init__(self, allocation: Allocation) -> None: ...
