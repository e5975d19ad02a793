"""Lending memory from cudrv's allocator to other libraries, which call that their own allocator."""

from cudrv.arrays._array import empty
from cudrv.interop._lifetimes import LentMemory
from cudrv.interop.exports import barrier_of, lasting_timeline, release_finished_exports
from cudrv.streams._selection import ContextCore
from cudrv.streams.stream import foreign_stream, outside


def lend_on_stream(nbytes: int, context: ContextCore, handle: int) -> LentMemory:
    """Allocate for a library whose current stream is `handle`, and that frees memory in the order of that stream."""
    release_finished_exports(context, everything=False)
    stream = foreign_stream(handle, context)
    # A graph keeps what is allocated while it is captured, and is not replayed on that stream.
    return LentMemory(empty(nbytes, "u1", stream=stream), *lasting_timeline(outside(stream)))


def lend_to_any_stream(nbytes: int, context: ContextCore) -> LentMemory:
    """Allocate as `cuMemAlloc` does: any stream may use the memory at once, and any reuse follows all of them."""
    release_finished_exports(context, everything=False)
    array = empty(nbytes, "u1", stream=context.default_stream)
    array._accesses.wait()
    return LentMemory(array, barrier_of(context), None)
