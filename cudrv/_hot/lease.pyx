"""Leases and their limiter. Compiled, so that no signal can land between taking a slot and arranging its return."""

cimport cython

import threading
from collections import deque

from cudrv._hot.selection cimport ContextCore, Scope, StreamCore, innermost, pop, push, resolve_context

cdef object least_busy = None


def set_device_chooser(chooser):
    """`chooser()` gives the context for `lease("any")`."""
    global least_busy
    least_busy = chooser


@cython.final
cdef class Waiter:
    cdef object signal
    cdef bint granted

    def __cinit__(self):
        self.signal = threading.Lock()
        self.signal.acquire()


@cython.final
cdef class Slot:
    """A pooled stream, and how many leases now share it."""

    cdef StreamCore stream
    cdef Py_ssize_t users


@cython.final
cdef class Limiter:
    """One device's slots, given out in order of arrival."""

    cdef object make_stream
    cdef object waiters
    cdef list spare
    cdef Py_ssize_t capacity
    cdef readonly Py_ssize_t active

    def __cinit__(self, make_stream):
        self.make_stream = make_stream
        self.waiters = deque()
        self.spare = []

    @property
    def waiting(self):
        return len(self.waiters)

    def resize(self, Py_ssize_t capacity):
        self.capacity = capacity
        self.admit()

    cdef int admit(self) except -1:
        cdef Waiter waiter
        while self.active < self.capacity and self.waiters:
            waiter = self.waiters.popleft()
            waiter.granted = True
            self.active += 1
            waiter.signal.release()
        return 0

    cdef int vacate(self) except -1:
        self.active -= 1
        return self.admit()

    cdef int queue_up(self, ContextCore context, object timeout) except -1:
        cdef Waiter waiter = Waiter()
        self.waiters.append(waiter)
        try:
            # A slot may have come free while the waiter was made.
            self.admit()
            waiter.signal.acquire(True, -1 if timeout is None else min(timeout, threading.TIMEOUT_MAX))
            if not waiter.granted:
                raise TimeoutError(
                    f"no lease on device {context.device.index} came free in {timeout} s "
                    f"({self.active} in use, max_leases is {self.capacity})"
                )
        except BaseException:
            if waiter.granted:
                self.vacate()
            else:
                self.waiters.remove(waiter)
            raise
        return 0

    cdef Slot take(self, ContextCore context, object timeout):
        cdef Slot slot
        # Slots pass straight to waiters, so a free one means that nobody is waiting.
        if self.active < self.capacity:
            self.active += 1
        else:
            self.queue_up(context, timeout)
        if self.spare:
            return self.spare.pop()
        try:
            slot = Slot()
            slot.stream = self.make_stream()
        except BaseException:
            self.vacate()
            raise
        return slot

    cdef int give(self, Slot slot) except -1:
        slot.users -= 1
        if slot.users == 0:
            self.spare.append(slot)
            self.vacate()
        return 0


cdef Scope enclosing_lease(ContextCore context):
    """The innermost live lease on `context`, or on any device where that is None."""
    cdef Scope scope = innermost()
    while scope is not None:
        if scope.slot is not None and (context is None or scope.context is context):
            return scope
        scope = scope.parent
    return None


@cython.final
cdef class Lease:
    """One of a device's `max_leases` slots and a pooled stream, held for a `with` block. See `cudrv.lease`."""

    cdef object device
    cdef object timeout
    cdef Scope scope
    cdef bint entered
    cdef readonly ContextCore context
    cdef readonly StreamCore stream

    def __cinit__(self, device=None, timeout=None):
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout must be None or at least 0 seconds, got {timeout!r}")
        self.device = device
        self.timeout = None if timeout is None else float(timeout)

    def __enter__(self):
        cdef ContextCore context
        cdef Scope outer
        cdef Slot slot
        if self.entered:
            raise RuntimeError("this lease is in use; call cudrv.lease() for each `with` block")
        self.entered = True
        try:
            if isinstance(self.device, str) and self.device == "any":
                outer = enclosing_lease(None)
                context = least_busy() if outer is None else outer.context
            else:
                context = resolve_context(self.device)
            outer = enclosing_lease(context)
            slot = (<Limiter>context._limiter).take(context, self.timeout) if outer is None else <Slot>outer.slot
        except BaseException:
            self.entered = False
            raise
        slot.users += 1
        self.context = context
        self.stream = slot.stream
        self.scope = push(None, context, slot.stream)
        self.scope.slot = slot
        return self

    def __exit__(self, kind, error, traceback):
        cdef Scope scope = self.scope
        if scope is None:
            raise RuntimeError("this lease was not entered")
        cdef Slot slot = scope.slot
        self.scope = None
        scope.slot = None
        scope.ended = True
        try:
            pop(scope)
            slot.stream._timeline.observe(True)
        finally:
            (<Limiter>scope.context._limiter).give(slot)
            self.entered = False


def lease(device=None, *, timeout=None):
    """Borrow a pooled context and stream: `with cudrv.lease() as held:` selects both.

    Entering takes one of the device's `max_leases` slots, first come first served, and raises `TimeoutError` after
    `timeout` seconds. `device` resolves as in `cudrv.context`, and "any" takes the least busy GPU. Leaving waits for
    the stream's work. A lease inside a live lease on its device shares that one's slot and stream.
    """
    return Lease.__new__(Lease, device, timeout)
