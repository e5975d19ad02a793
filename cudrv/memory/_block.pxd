cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF

from cudrv.bindings._driver_table cimport address_t
from cudrv.ordering._access_log cimport AccessLog


@cython.final
cdef class Block(AccessLog):
    # What an arena uses comes first, so that it touches few cache lines.
    cdef public address_t ptr
    cdef readonly Py_ssize_t size
    cdef readonly bint cached
    # Its neighbours in a free list, while it is cached.
    cdef PyObject* older
    cdef PyObject* newer
    # Its neighbours by address, in an arena.
    cdef PyObject* below
    cdef PyObject* above
    # The `Region` by which imports find it. An arena has one for all its blocks.
    cdef public object region


# Cached blocks, as a linked list that holds a reference to each.
cdef struct FreeList:
    PyObject* oldest
    PyObject* newest


cdef inline void push_free(FreeList* free_list, Block block) noexcept:
    Py_INCREF(block)
    block.cached = True
    block.older, block.newer = free_list.newest, NULL
    if free_list.newest == NULL:
        free_list.oldest = <PyObject*>block
    else:
        (<Block>free_list.newest).newer = <PyObject*>block
    free_list.newest = <PyObject*>block


cdef inline Block remove_free(FreeList* free_list, PyObject* member):
    cdef Block block = <Block>member
    if block.older == NULL:
        free_list.oldest = block.newer
    else:
        (<Block>block.older).newer = block.newer
    if block.newer == NULL:
        free_list.newest = block.older
    else:
        (<Block>block.newer).older = block.older
    block.cached = False
    Py_DECREF(block)
    return block
