from cudrv._hot.order cimport Record


cdef class UntrackedRecord(Record):
    cdef Record base
