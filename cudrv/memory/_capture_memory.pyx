"""Sharing memory among the arrays that are made and dropped during one capture."""

cimport cython

from cudrv.memory._free_lists cimport Allocation
from cudrv.ordering._access_log cimport AccessLog, ForwardingLog
from cudrv.ordering._capturing cimport is_in_capture

from cudrv.errors import CaptureError


@cython.final
@cython.no_gc
cdef class SharedLog(ForwardingLog):
    """The log of an array from `empty` whose memory a graph also uses for temporaries.

    What is written to it before the first replay can only be meant as a starting value, which the replay would destroy.
    """

    cdef Allocation allocation

    def __cinit__(self, Allocation allocation not None):
        self.allocation = allocation
        self.forward_to(allocation.block)

    cdef AccessLog tracked(self):
        return self.base

    cdef int note_change(self) except -1:
        if not is_in_capture() and self.allocation.spares.awaits_replay():
            raise CaptureError(
                "this array was made inside capture() and shares memory with that graph's temporaries, so a replay "
                "would destroy what is written now. Make an array that holds input or state before the capture."
            )
        return 0
