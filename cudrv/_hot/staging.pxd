from cudrv._hot.array cimport ArrayCore
from cudrv._hot.crew cimport Crew
from cudrv._hot.timeline cimport Timeline


cdef class StagerCore:
    cdef Crew crew
    cdef public Timeline _timeline
    cdef public tuple _lanes
    cdef public int _threads

    cdef bint copy(self, ArrayCore array, Py_buffer* host, bint upload) except -1
