"""Noticing that PyTorch may be capturing, so that calls with none of its tensors can join its graph.

Asking PyTorch for its current stream would add about 2.5% to every launch, so cudrv asks only once a `CUDAGraph` may
exist. Until then a launch watches one number: the size of `sys.modules` until PyTorch is imported, and then the
reference count of the `CUDAGraph` class, which each instance raises. A free-threaded Python keeps no such count in one
place, so there cudrv asks as soon as PyTorch is imported.
"""

from cpython.object cimport PyObject

import sys

cdef extern from "Python.h":
    """
    #define cudrv_size_at(dict) (&((PyDictObject*)(dict))->ma_used)
    #if defined(Py_GIL_DISABLED)
    #define cudrv_references_at(object) ((Py_ssize_t*)NULL)
    #elif PY_VERSION_HEX >= 0x030E0000 && SIZEOF_VOID_P > 4
    #define cudrv_references_at(object) ((Py_ssize_t*)&(object)->ob_refcnt_full)
    #else
    #define cudrv_references_at(object) (&(object)->ob_refcnt)
    #endif
    """
    Py_ssize_t* size_at "cudrv_size_at"(PyObject* modules)
    Py_ssize_t* references_at "cudrv_references_at"(PyObject* kind)

cdef enum:
    # As DLPack numbers it.
    CUDA_DEVICE = 2

cdef Py_ssize_t NEVER_SEEN = -1
cdef dict modules = sys.modules
cdef object graph_type = None
cdef object find_type = None
cdef object is_unused = None
cdef object follow = None

watch = Watch(NULL, &watch.seen, 0)


def start(finder, checker, follower):
    """Start watching.

    `finder()` returns the `CUDAGraph` class, or None. `checker(kind)` returns True if that class has no instances.
    `follower()` is called once it may have some.
    """
    global find_type, is_unused, follow
    find_type, is_unused, follow = finder, checker, follower
    watch.count, watch.seen = size_at(<PyObject*>modules), 0


def stop():
    watch.current_stream, watch.count = NULL, &watch.seen


cdef int torch_stream(int device, void** stream) except -1:
    """Store this thread's current PyTorch stream in `stream`, if PyTorch may be capturing."""
    if watch.count != &NEVER_SEEN:
        recheck()
    return 0 if watch.current_stream == NULL else watch.current_stream(CUDA_DEVICE, device, stream)


cdef int recheck() except -1:
    global graph_type
    watch.seen = watch.count[0]
    if graph_type is None:
        graph_type = find_type() if "torch" in modules else None
        if graph_type is None:
            return 0
        if references_at(<PyObject*>graph_type) != NULL:
            watch.count = references_at(<PyObject*>graph_type)
            watch.seen = watch.count[0]
            if is_unused(graph_type):
                return 0
    watch.count = &NEVER_SEEN
    follow()
    return 0
