from cudrv._hot.order import Record

class UntrackedRecord(Record):
    def __init__(self, base: Record) -> None: ...
