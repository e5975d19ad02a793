from cudrv._hot.order cimport Peer, Record
from cudrv._hot.selection cimport ContextCore
from cudrv._hot.timeline cimport Timeline


cdef class Loan:
    cdef readonly Record record
    cdef object owner
    cdef void* context
    cdef Timeline home
    cdef Py_ssize_t nbytes


cdef class Consumer(Peer):
    cdef object stream
    cdef Py_ssize_t exports


cdef class Export:
    cdef Record record
    cdef object owner
    cdef Consumer consumer
    cdef Py_ssize_t nbytes


cpdef Loan borrow_memory(ContextCore context, object owner, Py_ssize_t nbytes, Peer peer, Timeline home)
