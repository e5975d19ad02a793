cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF

from cudrv._hot.native cimport address_t
from cudrv._hot.order cimport Record


@cython.final
cdef class Block(Record):
    # What an arena uses comes first, so that it touches few cache lines.
    cdef readonly address_t ptr
    cdef readonly Py_ssize_t size
    cdef readonly bint cached
    # Its neighbours on a shelf, while it is cached.
    cdef PyObject* older
    cdef PyObject* newer
    # Its neighbours by address, in a heap.
    cdef PyObject* below
    cdef PyObject* above
    # The order in which blocks were last given back.
    cdef readonly unsigned long long given_at
    # What it has beyond the size that was asked for, while it is lent to a smaller request.
    cdef Py_ssize_t overhang


# Cached blocks, as a linked list that holds a reference to each.
cdef struct Shelf:
    PyObject* oldest
    PyObject* newest


cdef inline void shelve(Shelf* shelf, Block block) noexcept:
    Py_INCREF(block)
    block.cached = True
    block.older, block.newer = shelf.newest, NULL
    if shelf.newest == NULL:
        shelf.oldest = <PyObject*>block
    else:
        (<Block>shelf.newest).newer = <PyObject*>block
    shelf.newest = <PyObject*>block


cdef inline Block unshelve(Shelf* shelf, PyObject* member):
    cdef Block block = <Block>member
    if block.older == NULL:
        shelf.oldest = block.newer
    else:
        (<Block>block.older).newer = block.newer
    if block.newer == NULL:
        shelf.newest = block.older
    else:
        (<Block>block.newer).older = block.older
    block.cached = False
    Py_DECREF(block)
    return block
