"""Native threads that help with one job at a time. They never need the GIL, so busy Python threads cannot slow them."""

cimport cython
from libc.stdlib cimport calloc
from posix.signal cimport SIG_SETMASK, sigfillset, sigset_t

cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t)
    int pthread_sigmask(int, sigset_t*, sigset_t*)
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_signal(pthread_cond_t*)

cdef extern from "<sched.h>" nogil:
    int sched_yield()


cdef void* serve(void* given) noexcept nogil:
    cdef Room* room = <Room*>given
    cdef int seat
    pthread_mutex_lock(&room.mutex)
    while True:
        while not room.seats:
            pthread_cond_wait(&room.called, &room.mutex)
        seat = room.seats
        room.seats -= 1
        room.working += 1
        pthread_mutex_unlock(&room.mutex)
        # Waking a thread takes microseconds, so each wakes two more instead of the caller waking all.
        if seat > 1:
            pthread_cond_signal(&room.called)
            pthread_cond_signal(&room.called)
        room.task(room.job, seat)
        pthread_mutex_lock(&room.mutex)
        room.working -= 1


@cython.final
cdef class Crew:
    def __cinit__(self):
        # Never freed, since the threads never end.
        self.room = <Room*>calloc(1, sizeof(Room))
        if self.room == NULL:
            raise MemoryError()
        pthread_mutex_init(&self.room.mutex, NULL)
        pthread_cond_init(&self.room.called, NULL)

    cdef void start(self, Task task, void* job, int seats) noexcept nogil:
        """Offer `task(job, seat)` for each seat from 1 to `seats`. Some may stay empty, so the caller works too."""
        if not seats:
            return
        if self.threads < seats:
            self.hire(seats)
        pthread_mutex_lock(&self.room.mutex)
        self.room.task, self.room.job, self.room.seats = task, job, seats
        pthread_mutex_unlock(&self.room.mutex)
        pthread_cond_signal(&self.room.called)

    cdef void hire(self, int count) noexcept nogil:
        cdef pthread_t thread
        cdef sigset_t every, before
        # They inherit this mask, which leaves signals to Python's threads.
        sigfillset(&every)
        pthread_sigmask(SIG_SETMASK, &every, &before)
        while self.threads < count and pthread_create(&thread, NULL, serve, self.room) == 0:
            pthread_detach(thread)
            self.threads += 1
        pthread_sigmask(SIG_SETMASK, &before, NULL)

    cdef void finish(self) noexcept nogil:
        """Withdraw the empty seats, and wait for those that were taken."""
        cdef int working
        while True:
            pthread_mutex_lock(&self.room.mutex)
            self.room.seats = 0
            working = self.room.working
            pthread_mutex_unlock(&self.room.mutex)
            if not working:
                return
            # They are on their last pieces, which take less time than sleeping and waking would.
            sched_yield()
