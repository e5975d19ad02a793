"""Telling the open profile, if there is one, what is queued.

Before `begin`, an operation calls `recorder.describe(name, nbytes, arrays)`. `begin` then takes its two events from
`recorder.events_for(timeline)`, and tells `recorder.note_wait` of each wait.
"""

cimport cudrv.ordering._capturing as capturing

recorder = None


def open_recorder():
    return recorder


cdef class Recording:
    """Makes a recorder the open one for a `with` block, in compiled code so that no signal leaves it open."""

    cdef object own

    def __cinit__(self, own):
        self.own = own

    def __enter__(self):
        global recorder
        if recorder is not None:
            raise RuntimeError("a profile is open already, and it covers all threads")
        recorder = self.own
        capturing.observer_count += 1

    def __exit__(self, kind, error, traceback):
        global recorder
        if recorder is self.own:
            recorder = None
            capturing.observer_count -= 1
