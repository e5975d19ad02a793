"""Size-class free lists, and the byte counts of one allocator."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_DECREF, Py_INCREF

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


@cython.final
@cython.no_gc
cdef class Shelf:
    """The cached blocks of one size, as a linked list that holds a reference to each."""

    cdef void append(self, Block block) noexcept:
        Py_INCREF(block)
        block.cached = True
        block.older, block.newer = self.newest, NULL
        if self.newest == NULL:
            self.oldest = <PyObject*>block
        else:
            (<Block>self.newest).newer = <PyObject*>block
        self.newest = <PyObject*>block

    cdef Block remove(self, PyObject* member):
        cdef Block block = <Block>member
        if block.older == NULL:
            self.oldest = block.newer
        else:
            (<Block>block.older).newer = block.newer
        if block.newer == NULL:
            self.newest = block.older
        else:
            (<Block>block.newer).older = block.older
        block.cached = False
        Py_DECREF(block)
        return block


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
        # No shelf is ever removed, so `shortcuts` can borrow them.
        self.shelves = {}
        self.refill = refill
        self.limit = PY_SSIZE_T_MAX

    cdef Shelf shelf(self, Py_ssize_t size):
        # Sizes are round numbers, so a multiplication spreads them over the shortcuts.
        cdef size_t slot = (<size_t>size * 0x9e3779b97f4a7c15ULL >> 40) % SHORTCUTS
        cdef Shelf shelf
        if self.shortcuts[slot] != NULL and (<Shelf>self.shortcuts[slot]).size == size:
            return <Shelf>self.shortcuts[slot]
        shelf = self.shelves.get(size)
        if shelf is None:
            shelf = self.shelves[size] = Shelf.__new__(Shelf)
            shelf.size = size
        self.shortcuts[slot] = <PyObject*>shelf
        return shelf

    cdef Allocation allocate(self, Py_ssize_t nbytes, Timeline timeline):
        cdef Allocation allocation = Allocation.__new__(Allocation)
        cdef Py_ssize_t size = size_class(nbytes)
        allocation.home = self
        allocation.block = self.take(self.shelf(size), timeline)
        if allocation.block is None:
            allocation.block = <Block?>self.refill(size, nbytes)
        else:
            # Not left to the first use: that may be through the raw pointer, which nothing orders.
            allocation.block.order_before(timeline)
        return allocation

    cdef Block take(self, Shelf shelf, Timeline timeline):
        """The newest block that `timeline` need not wait for, else the oldest."""
        cdef PyObject* block = shelf.newest
        cdef int tries = SEARCH_DEPTH
        if block == NULL or self.reserved > self.limit:
            return None
        while block != shelf.oldest and (<Block>block).conflict(timeline, True) != NULL:
            tries -= 1
            block = (<Block>block).older if tries else shelf.oldest
        self.cached -= shelf.size
        return shelf.remove(block)

    cpdef int give(self, Block block) except -1:
        self.shelf(block.size).append(block)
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
        cdef PyObject* block
        cdef Shelf shelf
        for shelf in self.shelves.values():
            block = shelf.oldest
            while block != NULL:
                found.append(<Block>block)
                block = (<Block>block).newer
        return found

    def evict(self, Block block not None, release):
        """Take a block out of the cache, if it is still there, and once it is idle call `release(block)`."""
        if not block.cached:
            return
        self.shelf(block.size).remove(<PyObject*>block)
        self.cached -= block.size
        cdef bint gone = False
        try:
            block.wait()
            PyErr_CheckSignals()
            # From here Ctrl-C may come after the release, and a lost block is better than a dangling one.
            gone = True
            release(block)
        except Exception:
            gone = False
            raise
        finally:
            if gone:
                self.reserved -= block.size
            else:
                self.give(block)
