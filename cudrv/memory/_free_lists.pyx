"""An allocator's free blocks, in lists by size or in an arena, with its byte counts."""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

from cudrv.bindings._cpython cimport likely, unlikely
from cudrv.bindings._driver_table cimport CONTEXT_IS_DESTROYED, RawContext, fail
from cudrv.memory._block cimport push_free, remove_free
from cudrv.memory._regions cimport publish
from cudrv.ordering._operation cimport order_after

cdef enum:
    SMALLEST_STEP = 512
    # The driver maps memory in pieces of this size, so larger steps would only waste it.
    LARGEST_STEP = 2 << 20
    # How many of a class's newest blocks are searched for one that needs no wait.
    SEARCH_DEPTH = 8
    MIN_SPARE = 256 << 20
    # The work on a block this large takes longer than the driver needs to allocate it.
    LARGE = 16 << 20


def refuse_request(nbytes):
    """The `refill` of the free lists of a closed context."""
    fail("cuMemAlloc", CONTEXT_IS_DESTROYED)


cdef object refuse = refuse_request


cdef bint can_wait_for(Timeline timeline, Block block) except -1:
    """Return False if making `timeline` follow a block's last work would invalidate a capture that has begun since."""
    cdef Timeline other
    cdef int i
    for other, ticket in [(<Timeline>block.entries[i].timeline, block.entries[i].ticket) for i in range(block.count)]:
        if not other.borrowed and not timeline.is_after(other, ticket) and other.query_breaks_capture():
            return False
    return True


@cython.final
@cython.no_gc
cdef class SizeClass:
    pass


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Allocation:
    """Ownership of a block, shared by an array and its views. Dropping it takes no lock and calls no driver."""

    def __dealloc__(self):
        if unlikely(self.lender is not None):
            self.block.keeper = <PyObject*>self.lender
            spare = self.spares.allocations
            if spare is not None:
                spare.append(self.lender)
        elif self.block is not None:
            self.block.keeper = NULL
            if likely(self.free_lists.refill is not refuse):
                self.free_lists.free(self.block)


@cython.final
@cython.no_gc
cdef class FreeLists:
    """The free blocks of one allocator.

    On a miss, `refill(nbytes)` must return a result of `reserve` or `allocate_in_arena`. Python code gets a block only
    in an `Allocation`, which gives it back if Ctrl-C ends that code.

    If `reuses` is false, sizes are exact, and a freed block only awaits its release. Every request misses while
    `frozen` is set, or `context_may_be_lost` after a fault.
    """

    def __cinit__(self, refill):
        # No class is ever removed, so `shortcuts` can borrow them.
        self.classes = {}
        self.ascending = []
        self.refill = refill
        self.reuses = True
        self.limit = PY_SSIZE_T_MAX

    cdef FreeList* free_list(self, Py_ssize_t size) except NULL:
        if not self.reuses:
            size = 0
        # Sizes are round numbers, so a multiplication spreads them over the shortcuts.
        cdef size_t slot = (<size_t>size * 0x9e3779b97f4a7c15ULL >> 40) % SHORTCUTS
        cdef SizeClass found
        if self.shortcuts[slot] != NULL and (<SizeClass>self.shortcuts[slot]).size == size:
            return &(<SizeClass>self.shortcuts[slot]).free_list
        found = self.classes.get(size)
        if found is None:
            found = self.classes[size] = SizeClass.__new__(SizeClass)
            found.size = size
            self.ascending.insert(self.class_index(size), found)
        self.shortcuts[slot] = <PyObject*>found
        return &found.free_list

    cdef Py_ssize_t class_index(self, Py_ssize_t size) noexcept:
        """Return the index in `ascending` of the first class that is at least `size`."""
        cdef Py_ssize_t middle, low = 0, high = len(self.ascending)
        while low < high:
            middle = (low + high) >> 1
            if (<SizeClass>self.ascending[middle]).size < size:
                low = middle + 1
            else:
                high = middle
        return low

    cpdef Py_ssize_t block_size(self, Py_ssize_t nbytes) noexcept:
        """Round a request up to its block's size, by less than an eighth for all but the smallest sizes."""
        cdef Py_ssize_t step = SMALLEST_STEP
        if not self.reuses:
            return nbytes
        while self.heap is None and step < LARGEST_STEP and step * 16 <= nbytes:
            step *= 2
        return (nbytes + step - 1) & -step

    cdef Allocation allocate(self, Py_ssize_t nbytes, Timeline timeline):
        if unlikely(timeline.watched):
            capture = timeline.capture()
            if capture is not None:
                return self.allocate_captured(nbytes, timeline, capture)
        cdef Allocation allocation = Allocation.__new__(Allocation)
        cdef Py_ssize_t size = self.block_size(nbytes)
        allocation.free_lists = self
        if likely(self.reuses and not self.frozen and not self.context_may_be_lost):
            allocation.block = self.take(size, timeline) if self.heap is None else self.take_from_arena(size)
        if unlikely(allocation.block is None):
            allocation = <Allocation?>self.refill(nbytes)
        allocation.block.keeper = <PyObject*>allocation
        # Wait for the previous owner's work now: the first use may be through the raw pointer, which nothing orders.
        order_after(timeline, allocation.block)
        return allocation

    cdef Allocation allocate_captured(self, Py_ssize_t nbytes, Timeline timeline, object capture):
        """Lend one of the graph's blocks, which a later array of the capture gets if this one is dropped."""
        cdef Allocation loan = Allocation.__new__(Allocation), lender
        loan.spares = capture.spares
        lender = loan.spares.take(nbytes)
        loan.is_reused = lender is not None
        if lender is None:
            lender = self.allocate_for_graph(nbytes)
        capture.note(timeline, lender.block, True)
        loan.block, loan.lender = lender.block, lender
        loan.block.keeper = <PyObject*>loan
        return loan

    cdef Allocation allocate_for_graph(self, Py_ssize_t nbytes):
        """This avoids `recycle`, whose stream-ordered calls would join the graph."""
        cdef Allocation allocation = Allocation.__new__(Allocation)
        cdef FreeList* free_list = self.free_list(self.block_size(nbytes))
        allocation.free_lists = self
        if self.reuses and not self.frozen and free_list.oldest != NULL and self.reserved <= self.limit:
            allocation.block = <Block>free_list.oldest
            self.withdraw(allocation.block)
        else:
            self.capturing += 1
            try:
                allocation = <Allocation?>self.refill(nbytes)
            finally:
                self.capturing -= 1
        allocation.block.keeper = <PyObject*>allocation
        return allocation

    cpdef Allocation allocate_idle(self, Py_ssize_t nbytes):
        """Return an allocation with no GPU work left on it, so that the host may write to it at once."""
        cdef Allocation allocation = Allocation.__new__(Allocation)
        cdef FreeList* free_list = self.free_list(self.block_size(nbytes))
        cdef Block block
        allocation.free_lists = self
        for _ in range(SEARCH_DEPTH):
            if free_list.oldest == NULL or self.reserved > self.limit or self.context_may_be_lost:
                break
            allocation.block = <Block>free_list.oldest
            self.withdraw(allocation.block)
            if allocation.block.is_idle():
                break
            block, allocation.block = allocation.block, None
            self.free(block)
        if allocation.block is None:
            allocation = <Allocation?>self.refill(nbytes)
        allocation.block.keeper = <PyObject*>allocation
        return allocation

    cdef Block take(self, Py_ssize_t size, Timeline timeline):
        """Take the newest cached block that `timeline` need not wait for, else the oldest. With none, try `recycle`."""
        cdef FreeList* free_list = self.free_list(size)
        cdef PyObject* block = free_list.newest
        cdef int tries = SEARCH_DEPTH
        if block == NULL or self.reserved > self.limit:
            return self.recycle(size)
        while (<Block>block).conflict(timeline, True) != NULL:
            if block == free_list.oldest:
                oldest = <Block>block
                return self.take_busy(oldest, timeline)
            tries -= 1
            block = (<Block>block).older if tries else free_list.oldest
        self.cached -= size
        return remove_free(free_list, block)

    cdef Block take_busy(self, Block block, Timeline timeline):
        """Take a block that `timeline` must wait for. Return None if it cannot, or another thread takes it first."""
        return block if can_wait_for(timeline, block) and not self.frozen and self.withdraw(block) else None

    def allocate_in_arena(self, Py_ssize_t size):
        cdef Allocation allocation = Allocation.__new__(Allocation)
        allocation.free_lists, allocation.block = self, self.take_from_arena(size)
        return None if allocation.block is None else allocation

    def reserve(self, Py_ssize_t size, RawContext context not None, allocate):
        """Make a block that `allocate(block)` gives memory to. Return None if that would pass the limit."""
        cdef Allocation allocation = Allocation.__new__(Allocation)
        cdef Block block = Block.__new__(Block, 0, size)
        if not self.claim(size):
            return None
        try:
            allocate(block)
        finally:
            if block.ptr:
                allocation.free_lists, allocation.block = self, block
                block.region = publish(block, context, block.ptr, size)
                self.note_peak()
            else:
                self.reserved -= size
        return allocation

    cdef Block take_from_arena(self, Py_ssize_t size):
        """Take a block from the arena. Return None if there is no arena or it has no room."""
        cdef Heap heap = self.heap
        cdef Block block = None
        if heap is None or self.frozen or size > self.limit - (self.reserved - self.cached):
            return None
        # Count it first, so that no thread closes the arena while `heap.take` has released the GIL.
        self.cached -= size
        try:
            block = heap.take(size)
        finally:
            if block is None:
                self.cached += size
        return block

    cdef Block recycle(self, Py_ssize_t size):
        """Free the surplus to the driver's pool and allocate `size` from it, both in stream order, or return None."""
        cdef Recycler recycler = self.recycler
        cdef Block block
        # Memory with a pending `cuMemFreeAsync` is counted nowhere, so it could take the device past a limit.
        if recycler is None or self.limit != PY_SSIZE_T_MAX:
            return None
        # The pool would fill the device before it refused.
        if size > recycler.device_bytes:
            return None
        surplus = self.surplus(size)
        # The more of its memory the driver's pool has free, the less it must grow or remap to fit a large block.
        if size >= LARGE and self.cached > max(self.most_live >> 4, MIN_SPARE):
            surplus += self.blocks_of(LARGE, PY_SSIZE_T_MAX)
        for block in surplus:
            # Another thread may change the source whenever this one calls the driver.
            if can_wait_for(recycler.timeline, block) and recycler is self.recycler and not self.frozen:
                self.free_to_pool(block, recycler)
        # A small block is not worth a wait for the work on blocks that other requests have freed.
        if not (surplus or size >= LARGE and recycler.may_be_busy()):
            return None
        if recycler is not self.recycler or not self.claim(size):
            return None
        block = Block.__new__(Block, 0, size)
        try:
            recycler.allocate(block)
        except BaseException:
            if block.region is not None:
                self.free(block)
            raise
        finally:
            if block.region is None:
                self.reserved -= size
            self.peak = max(self.peak, self.reserved)
        return None if block.region is None else block

    cdef int free_to_pool(self, Block block, Recycler recycler) except -1:
        """Free a block in stream order, if it is still cached. No Python code runs round that, for Ctrl-C to end."""
        if not self.withdraw(block):
            return 0
        try:
            return recycler.free(block)
        finally:
            if block.region is None:
                self.reserved -= block.size
            else:
                self.free(block)

    cpdef list surplus(self, Py_ssize_t size):
        """List the cached blocks to release so that `size` more bytes keep `reserved` in its bound, the largest first.

        It may exceed `most_live` by a quarter, and always by MIN_SPARE.
        """
        cdef list found = []
        cdef Block block
        self.most_live = max(self.most_live, self.reserved - self.cached + size)
        cdef Py_ssize_t excess = self.reserved + size - self.most_live - max(self.most_live >> 2, MIN_SPARE)
        for block in self.cached_blocks()[::-1] if excess > 0 else ():
            found.append(block)
            excess -= block.size
            if excess <= 0:
                break
        return found

    cdef list blocks_of(self, Py_ssize_t first, Py_ssize_t last):
        """List the cached blocks with sizes from `first` to just below `last`, the smallest first."""
        cdef list found = []
        cdef PyObject* block
        cdef Py_ssize_t index
        for index in range(self.class_index(first), self.class_index(last)):
            block = (<SizeClass>self.ascending[index]).free_list.oldest
            while block != NULL:
                found.append(<Block>block)
                block = (<Block>block).newer
        return found

    cdef bint withdraw(self, Block block) except -1:
        """Remove a block from its free list. Return False if it is no longer there."""
        if not block.cached or self.heap is not None:
            return False
        remove_free(self.free_list(block.size), <PyObject*>block)
        self.cached -= block.size
        return True

    cpdef int free(self, Block block) except -1:
        cdef int i
        # The next owner's untracked work must follow this one's.
        for i in range(block.count):
            block.entries[i].untracked = False
        self.cached += block.size
        if self.heap is not None:
            return self.heap.free(block)
        push_free(self.free_list(block.size), block)
        return 0

    cpdef bint claim(self, Py_ssize_t size) noexcept:
        """Count `size` more bytes as reserved, unless that would pass the limit."""
        if self.frozen or self.heap is not None or size > self.limit - self.reserved:
            return False
        self.reserved += size
        return True

    def unclaim(self, Py_ssize_t size):
        self.reserved -= size

    def note_peak(self):
        """Update the peak. `claim` does not, because the source may still refuse the memory."""
        self.peak = max(self.peak, self.reserved)

    def forget_demand(self):
        """Reset `most_live`, so that the cache's bound starts again from what is live now."""
        self.most_live = 0

    def counts(self):
        """Return (reserved, cached, peak), read atomically."""
        return self.reserved, self.cached, self.peak

    def cached_blocks(self):
        """List the blocks on the free lists."""
        return self.blocks_of(0, PY_SSIZE_T_MAX)

    def evict(self, Block block not None, release):
        """Take a block out of the cache, if it is still there, and once it is idle call `release(block)`.

        The recycler, if there is one, releases it instead.
        """
        if self.recycler is not None:
            if block.cached:
                block.wait()
            if self.recycler is not None:
                self.free_to_pool(block, self.recycler)
            return
        if not self.withdraw(block):
            return
        try:
            block.wait()
            release(block)
        finally:
            if block.ptr:
                self.free(block)
            else:
                block.region = None
                self.reserved -= block.size

    def open_arena(self, Block whole not None, context):
        """Serve all requests from `whole`. Nothing else may be reserved."""
        self.heap = Heap(whole, context)
        self.reserved = self.cached = whole.size
        self.note_peak()

    def close_arena(self):
        """Make the arena, in which nothing may be live, an ordinary cached block."""
        if self.heap is not None:
            whole, self.heap = self.heap.lowest, None
            push_free(self.free_list(whole.size), whole)

    def largest_free(self):
        """Return the largest request that the arena could serve, or None if there is no arena."""
        return None if self.heap is None else self.heap.largest()
