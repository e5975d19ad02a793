cimport cython

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass

ctypedef void (*Task)(void* job, int seat) noexcept nogil

cdef struct Room:
    pthread_mutex_t mutex
    pthread_cond_t called
    Task task
    void* job
    int seats
    int working


@cython.final
cdef class Crew:
    cdef Room* room
    cdef int threads

    cdef void start(self, Task task, void* job, int seats) noexcept nogil
    cdef void hire(self, int count) noexcept nogil
    cdef void finish(self) noexcept nogil
