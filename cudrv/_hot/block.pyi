from cudrv._hot.order import Record

class Block(Record):
    ptr: int
    size: int
    cached: bool
    given_at: int
    def __init__(self, ptr: int, size: int) -> None: ...
