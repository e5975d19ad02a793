"""Context managers that Ctrl-C cannot leave half entered or half left.

Python runs signal handlers between the steps of any Python function, `finally` clauses included, but not of compiled
code. So whatever must be given back is held by these, or by a lock's own `with`.
"""

cimport cython

cdef object ABSENT = object()


@cython.final
cdef class Item:
    """Sets `mapping[key]` to `value` for a `with` block, and then puts back what was there."""

    cdef dict mapping
    cdef object key, value, before

    def __cinit__(self, dict mapping not None, key, value=None):
        self.mapping, self.key, self.value = mapping, key, value

    def __enter__(self):
        self.before = self.mapping.get(self.key, ABSENT)
        self.mapping[self.key] = self.value

    def __exit__(self, kind, error, traceback):
        if self.before is ABSENT:
            self.mapping.pop(self.key, None)
        else:
            self.mapping[self.key] = self.before


@cython.final
cdef class Guards:
    """Enters locks or other compiled context managers in order, and leaves them all whatever is raised.

    `start()` runs inside them before the block, and gives the value of the `with`. `finish(error)` runs inside them
    after it, with the block's exception or None.
    """

    cdef tuple managers
    cdef object start, finish
    cdef Py_ssize_t entered

    def __cinit__(self, managers, start=None, finish=None):
        self.managers, self.start, self.finish = tuple(managers), start, finish

    def __enter__(self):
        if self.entered:
            raise RuntimeError("this context manager is in use; make one for each `with` block")
        try:
            for manager in self.managers:
                manager.__enter__()
                self.entered += 1
            return None if self.start is None else self.start()
        except BaseException:
            self.leave()
            raise

    def __exit__(self, kind, error, traceback):
        try:
            if self.finish is not None:
                self.finish(error)
        finally:
            self.leave()

    cdef int leave(self) except -1:
        if self.entered:
            self.entered -= 1
            try:
                self.managers[self.entered].__exit__(None, None, None)
            finally:
                self.leave()
        return 0


@cython.final
cdef class AllLocks:
    """Takes several locks, and holds none of them while it waits for one, whose holder may want another."""

    cdef tuple locks
    cdef list held

    def __cinit__(self, locks):
        self.locks, self.held = tuple(locks), []

    def __enter__(self):
        busy = self.take_until_busy()
        while busy is not None:
            self.release()
            busy.acquire()
            self.held.append(busy)
            busy = self.take_until_busy()

    def __exit__(self, kind, error, traceback):
        self.release()

    cdef object take_until_busy(self):
        """Return the first lock that another thread holds, or None once all are taken. They are reentrant."""
        for lock in self.locks:
            if not lock.acquire(False):
                return lock
            self.held.append(lock)
        return None

    cdef int release(self) except -1:
        while self.held:
            self.held.pop().release()
        return 0


def complete(action, *arguments):
    """Call `action`, and if Ctrl-C interrupts it, call it again before raising that. It must be safe to repeat."""
    try:
        action(*arguments)
    except KeyboardInterrupt:
        complete(action, *arguments)
        raise
