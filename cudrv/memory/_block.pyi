from cudrv.ordering._access_log import AccessLog

class Block(AccessLog):
    ptr: int
    size: int
    cached: bool
    region: object
    def __init__(self, ptr: int, size: int) -> None: ...
