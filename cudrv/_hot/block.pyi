from cudrv._hot.order import Record

class Block(Record):
    ptr: int
    size: int
    cached: bool
    def __init__(self, ptr: int, size: int) -> None: ...
