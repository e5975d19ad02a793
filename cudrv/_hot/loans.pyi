from cudrv._hot.array import ArrayCore
from cudrv._hot.order import Peer, Record
from cudrv._hot.selection import ContextCore
from cudrv._hot.timeline import Timeline

class Loan:
    record: Record

class Export:
    def __init__(self, array: ArrayCore, timeline: Timeline, stream: object) -> None: ...

def borrow_memory(
    context: ContextCore, owner: object, nbytes: int, peer: Peer | None, home: Timeline | None
) -> Loan: ...
def settle_exports(context: ContextCore, all_of_them: bool) -> None: ...
def finish_loans(context: ContextCore) -> None: ...
