"""The usual FFT call: one whose request has been seen before, with arrays that lie as they did then."""

cimport cython
from libc.string cimport memcmp, memcpy

from cudrv._hot.array cimport MAX_DIMS, ArrayCore, may_overlap
from cudrv._hot.fft_plan cimport PlanTable
from cudrv._hot.fft_route cimport Route
from cudrv._hot.selection cimport StreamCore, stream_in

cdef enum:
    # No kernel's word is wider, so no route depends on more of an address.
    WIDEST = 16
    MAX_ROUTES = 512
    MAX_WORDS = 3 * (3 + 2 * MAX_DIMS) + 1

cdef object unusual = None
cdef dict books = {}


def set_fallback(function):
    """`function` takes the arguments of `transform` where that knows no route."""
    global unusual
    unusual = function


@cython.final
cdef class Book:
    """One context's routes, by request and by all that a route may assume of its arrays."""

    cdef PlanTable table
    cdef dict routes
    # The last one found, which needs no key to be built or hashed if it is wanted again.
    cdef Route route
    cdef tuple request
    cdef bytes layouts

    def __cinit__(self, PlanTable table not None):
        self.table = table
        self.routes = {}

    cdef inline Route find(self, tuple request, Py_ssize_t* words, Py_ssize_t nbytes):
        if self.route is not None and len(self.layouts) == nbytes and not memcmp(<char*>self.layouts, words, nbytes):
            route = self.route
            if self.request == request:
                return route
        layouts = (<char*>words)[:nbytes]
        try:
            route = self.routes.get((request, layouts))
        except TypeError:
            # An argument that cannot be hashed, which the planner will name.
            return None
        self.route, self.request, self.layouts = route, request, layouts
        return route


cdef inline Py_ssize_t* describe(Py_ssize_t* words, ArrayCore array) noexcept:
    if array is None:
        words[0] = -1
        return words + 1
    words[0], words[1], words[2] = array.ndim, array.element.bit, array.ptr & (WIDEST - 1)
    memcpy(words + 3, array.dims, 2 * array.ndim * sizeof(Py_ssize_t))
    return words + 3 + 2 * array.ndim


cdef inline Py_ssize_t describe_all(Py_ssize_t* words, ArrayCore x, ArrayCore out, ArrayCore factor) noexcept:
    """Returns the bytes written."""
    cdef Py_ssize_t* last = describe(describe(describe(words, x), out), factor)
    last[0] = 0
    if out is not None:
        last[0] = may_overlap(x, out) + 2 * (x.ptr == out.ptr) + 4 * (factor is not None and may_overlap(factor, out))
    return (last + 1 - words) * sizeof(Py_ssize_t)


cdef inline bint is_beside(object other, ArrayCore x) noexcept:
    return other is None or (isinstance(other, ArrayCore) and (<ArrayCore>other).context is x.context)


def transform(tuple request, x, out, factor, stream):
    """Queue the route of `request`, and return its result."""
    if not (isinstance(x, ArrayCore) and is_beside(out, <ArrayCore>x) and is_beside(factor, <ArrayCore>x)):
        return unusual(request, x, out, factor, stream)
    cdef Py_ssize_t words[MAX_WORDS]
    cdef Py_ssize_t nbytes = describe_all(words, <ArrayCore>x, <ArrayCore>out, <ArrayCore>factor)
    cdef Book book = books.get((<ArrayCore>x).context)
    cdef Route route = None if book is None else book.find(request, words, nbytes)
    if route is None or (out is not None and (<ArrayCore>out).readonly):
        return unusual(request, x, out, factor, stream)
    cdef StreamCore chosen = stream_in((<ArrayCore>x).context, stream)
    return route.run(route.plans(book.table, chosen), <ArrayCore>x, <ArrayCore>out, <ArrayCore>factor, None, chosen)


def remember(Route route not None, PlanTable table, tuple request, ArrayCore x not None, ArrayCore out,
             ArrayCore factor):
    """Have `transform` take this route, with plans from `table`."""
    cdef Py_ssize_t words[MAX_WORDS]
    cdef Py_ssize_t nbytes = describe_all(words, x, out, factor)
    cdef Book book = books.setdefault(x.context, Book(table))
    if len(book.routes) >= MAX_ROUTES:
        book.routes.pop(next(iter(book.routes)), None)
    book.routes[request, (<char*>words)[:nbytes]] = route


def forget(context):
    books.pop(context, None)
