"""Size-class free lists, and the byte counts of one allocator."""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

cdef enum:
    SMALLEST_STEP = 512
    # The driver maps memory in pieces of this size, so larger steps would only waste it.
    LARGEST_STEP = 2 << 20
    # How many of a class's newest blocks are searched for one that needs no wait.
    SEARCH_DEPTH = 8


cdef inline Py_ssize_t size_class(Py_ssize_t nbytes) noexcept:
    """Round up, by less than an eighth for all but the smallest sizes."""
    cdef Py_ssize_t step = SMALLEST_STEP
    while step < LARGEST_STEP and step * 16 <= nbytes:
        step *= 2
    return (nbytes + step - 1) & -step


@cython.final
@cython.no_gc
cdef class Block(Record):
    """A range of memory. Its record outlives the arrays in it, so the next owner follows the last one's work."""

    def __cinit__(self, address_t ptr, Py_ssize_t size):
        self.ptr = ptr
        self.size = size
        self.size_key = size


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Allocation:
    """The use of a block, shared by an array and its views. Dropping it takes no lock and calls no driver."""

    def __dealloc__(self):
        if self.block is not None:
            self.home.give(self.block)


@cython.final
@cython.no_gc
cdef class FreeLists:
    """Cached blocks by size. On a miss, `refill(size, nbytes)` returns a new block that it has `claim`ed."""

    def __cinit__(self, refill):
        self.lists = {}
        self.refill = refill
        self.limit = PY_SSIZE_T_MAX

    cdef Allocation allocate(self, Py_ssize_t nbytes, Timeline timeline):
        cdef Allocation allocation = Allocation.__new__(Allocation)
        cdef Py_ssize_t size = size_class(nbytes)
        allocation.home = self
        allocation.block = self.take(size, timeline)
        if allocation.block is None:
            allocation.block = <Block?>self.refill(size, nbytes)
        else:
            # Not left to the first use: that may be through the raw pointer, which nothing orders.
            allocation.block.order_before(timeline)
        return allocation

    cdef Block take(self, Py_ssize_t size, Timeline timeline):
        """The newest block that `timeline` need not wait for, else the oldest."""
        cdef list blocks = self.lists.get(size)
        cdef Py_ssize_t i, chosen = 0
        if not blocks or self.reserved > self.limit:
            return None
        for i in range(len(blocks) - 1, max(0, len(blocks) - 1 - SEARCH_DEPTH), -1):
            if (<Block>blocks[i]).conflict(timeline, True) == NULL:
                chosen = i
                break
        self.cached -= size
        return blocks.pop(chosen)

    cpdef int give(self, Block block) except -1:
        cdef list blocks = self.lists.get(block.size_key)
        if blocks is None:
            blocks = self.lists.setdefault(block.size_key, [])
        blocks.append(block)
        self.cached += block.size
        return 0

    def claim(self, Py_ssize_t size):
        """Count `size` more bytes as reserved, unless that would pass the limit."""
        if size > self.limit - self.reserved:
            return False
        self.reserved += size
        return True

    def unclaim(self, Py_ssize_t size):
        self.reserved -= size

    def note_peak(self):
        """Apart from `claim`, because a claim that the source refuses was never held."""
        self.peak = max(self.peak, self.reserved)

    def counts(self):
        """(reserved, cached, peak), all of one moment."""
        return self.reserved, self.cached, self.peak

    def cached_blocks(self):
        """A snapshot of the cache."""
        cdef list found = []
        for blocks in list(self.lists.values()):
            found.extend(blocks)
        return found

    def evict(self, Block block not None, release):
        """Take a block out of the cache, if it is still there, and have `release(block)` give it to its source."""
        cdef list blocks = self.lists.get(block.size_key)
        if blocks is None or block not in blocks:
            return
        blocks.remove(block)
        if not blocks:
            del self.lists[block.size_key]
        self.cached -= block.size
        try:
            release(block)
        except BaseException:
            self.give(block)
            raise
        self.reserved -= block.size
