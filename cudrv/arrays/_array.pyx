"""The compiled base of `DeviceArray`: its fields, its allocation (`empty`), and the parsing of shapes."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.number cimport PyIndex_Check, PyNumber_AsSsize_t

import numpy

from cudrv.arrays._dtype cimport dtype_info_of
from cudrv.bindings._cpython cimport unlikely
from cudrv.memory._free_lists cimport Allocation
from cudrv.ordering._access_log cimport UntrackedAccessLog
from cudrv.streams._selection cimport resolve_stream

from cudrv.memory._capture_memory import SharedLog

cdef extern from *:
    """
    static inline PyObject* cudrv_new(PyObject* kind, PyObject* arguments) {
        PyObject* made = ((PyTypeObject*)kind)->tp_new((PyTypeObject*)kind, arguments, NULL);
        if (made && PyType_IS_GC((PyTypeObject*)kind)) PyObject_GC_UnTrack(made);
        return made;
    }
    """
    # Make an instance that the garbage collector does not track. It has nothing to traverse in an array, and freeing a
    # tracked object writes to its two neighbours in the collector's list.
    object cudrv_new(object kind, object arguments)

cdef object ndarray = numpy.ndarray
# Far above any device, and low enough that rounding a size up cannot overflow.
cdef Py_ssize_t MAX_BYTES = <Py_ssize_t>1 << 62


@cython.no_gc
cdef class ArrayCore:
    def __init__(self, *args, **kwargs):
        raise TypeError("make device arrays with cudrv.empty, zeros, full or to_device")

    def __dealloc__(self):
        if self.dims != self.inline_dims:
            PyMem_Free(self.dims)

    @property
    def shape(self):
        """The extent of each axis."""
        return tuple([self.dims[i] for i in range(self.ndim)])

    @property
    def strides(self):
        """The step along each axis, in bytes."""
        return tuple([self.dims[self.ndim + i] for i in range(self.ndim)])

    @property
    def dtype(self):
        """The NumPy dtype of the elements."""
        return self.element.dtype

    @property
    def itemsize(self):
        """The size of one element, in bytes."""
        return self.element.size

    @property
    def nbytes(self):
        """The size of all elements together, in bytes."""
        return self.size * self.element.size

    def _view(self, Py_ssize_t offset, shape, strides, dtype, *, bint readonly=False, owner=None):
        """Return a view of this memory that starts `offset` bytes further on. The caller must keep it within bounds."""
        cdef ArrayCore view = wrap(
            self.ptr + offset if self.ptr else 0, shape, strides, dtype, self.context, self._accesses,
            self._owner if owner is None else owner,
        )
        view.readonly = self.readonly or readonly
        view.whole_start, view.whole_end = self.whole_start, self.whole_end
        return view

    def _set_whole(self, address_t start, address_t end):
        """Say which bytes the whole array has that this one is part of. Kernels may reach all of those."""
        self.whole_start, self.whole_end = start, end

    @property
    def _why_read_only(self):
        """Words to add to the error for a write, or ""."""
        return f": {self._owner.reason}" if type(self._owner) is WhyReadOnly else ""

    def _read_only(self, *, owner=None):
        return self._view(0, self.shape, self.strides, self.dtype, readonly=True, owner=owner)

    def _untracked(self):
        cdef ArrayCore view = self._view(0, self.shape, self.strides, self.dtype)
        if type(self._accesses) is not UntrackedAccessLog:
            view._accesses = UntrackedAccessLog(self._accesses)
        return view


class WhyReadOnly:
    """Takes the place of a read-only array's owner, which it holds, where a writer needs to be told the reason."""

    def __init__(self, owner, str reason):
        self.owner, self.reason = owner, reason


cpdef ArrayCore wrap(address_t ptr, shape, strides, dtype, ContextCore context, AccessLog accesses, owner):
    """Make an array over memory that `owner` keeps alive, and whose uses are logged in `accesses`.

    With no `strides`, it is C-contiguous.
    """
    cdef Py_ssize_t extents[MAX_DIMS]
    cdef int i, ndim = parse_shape(shape, extents)
    cdef ArrayCore array = new_array(extents, ndim, dtype_info_of(dtype), context)
    for i in range(0 if strides is None else ndim):
        if extents[i] != 1 and array.size and array.dims[ndim + i] != strides[i]:
            array.contiguous = False
        array.dims[ndim + i] = strides[i]
    array.ptr = ptr
    array._accesses = accesses
    array._owner = owner
    return array


cpdef ArrayCore element_view_at(ArrayCore array, Py_ssize_t offset):
    cdef ArrayCore first = new_array(NULL, 0, array.element, array.context)
    first.ptr = array.ptr + offset
    first.readonly = array.readonly
    first._accesses = array._accesses
    first._owner = array
    first.whole_start, first.whole_end = array.whole_start, array.whole_end
    return first


def whole_of(ArrayCore array not None):
    """Return the array that one from `element_view_at` stands for, and any other as it is."""
    return whole_of(array._owner) if isinstance(array._owner, ArrayCore) and not array.ndim else array


cpdef ArrayCore first_element_view(ArrayCore array):
    """Return a contiguous array that starts at `array`'s first element and shares its access log.

    A launch accepts it whatever the strides of `array`, and is ordered as a use of the whole.
    """
    return array if array.contiguous else element_view_at(array, 0)


cdef (address_t, address_t) span(ArrayCore array) noexcept:
    cdef address_t low = array.ptr, high = array.ptr + array.element.size
    cdef Py_ssize_t reach
    cdef int i
    for i in range(array.ndim):
        reach = (array.dims[i] - 1) * array.dims[array.ndim + i]
        low += min(reach, 0)
        high += max(reach, 0)
    return low, high


cpdef bint may_overlap(ArrayCore first, ArrayCore second) noexcept:
    """Return True if the two arrays' address ranges intersect."""
    cdef (address_t, address_t) one = span(first), other = span(second)
    return first.size != 0 and second.size != 0 and one[0] < other[1] and other[0] < one[1]


cdef bint is_sequence(object shape) except -1:
    return isinstance(shape, (tuple, list, range)) or (isinstance(shape, ndarray) and shape.ndim > 0)


cdef int parse_shape(object shape, Py_ssize_t* extents) except -1:
    cdef tuple sizes
    cdef Py_ssize_t i
    if type(shape) is tuple:
        sizes = shape
    elif type(shape) is not int and is_sequence(shape):
        sizes = tuple(shape)
    else:
        extents[0] = parse_extent(shape, shape)
        return 1
    if len(sizes) > MAX_DIMS:
        raise ValueError(f"an array has at most {MAX_DIMS} axes, got {len(sizes)}")
    for i in range(len(sizes)):
        extents[i] = parse_extent(sizes[i], shape)
    return <int>len(sizes)


cdef inline Py_ssize_t parse_extent(object size, object shape) except -1:
    if type(size) is not int and not PyIndex_Check(size):
        raise TypeError(f"a shape is an integer or a tuple of integers, got {shape!r}")
    cdef Py_ssize_t extent = PyNumber_AsSsize_t(size, ValueError)
    if extent < 0:
        raise ValueError(f"a shape cannot be negative, got {shape!r}")
    return extent


@cython.cdivision(True)
cdef ArrayCore new_array(const Py_ssize_t* shape, int ndim, DTypeInfo element, ContextCore context):
    """Make a C-contiguous array that has no memory yet."""
    cdef ArrayCore array = cudrv_new(context._array_type, ())
    cdef Py_ssize_t stride = element.size
    cdef int i
    array.dims = array.inline_dims
    if ndim > INLINE_DIMS:
        array.dims = <Py_ssize_t*>PyMem_Malloc(2 * ndim * sizeof(Py_ssize_t))
        if array.dims == NULL:
            raise MemoryError()
    array.size = 1
    for i in range(ndim - 1, -1, -1):
        if shape[i] > MAX_BYTES // stride:
            raise ValueError(f"shape {tuple([shape[i] for i in range(ndim)])} is too large for any array")
        array.dims[i] = shape[i]
        array.dims[ndim + i] = stride
        array.size *= shape[i]
        stride *= max(shape[i], 1)
    array.ndim = ndim
    array.element = element
    array.context = context
    array.contiguous = True
    return array


cdef inline void place(ArrayCore array, Allocation allocation) noexcept:
    array.ptr = array.whole_start = allocation.block.ptr
    array.whole_end = array.ptr + array.size * array.element.size
    array._accesses = allocation.block


cdef ArrayCore allocate(const Py_ssize_t* shape, int ndim, DTypeInfo element, StreamCore stream):
    cdef ArrayCore array = new_array(shape, ndim, element, stream.context)
    cdef Allocation allocation
    if array.size == 0:
        array._accesses = AccessLog.__new__(AccessLog)
        return array
    allocation = stream.context._free_lists.allocate(array.size * element.size, stream._timeline)
    place(array, allocation)
    array._owner = allocation
    return array


def empty(shape, dtype, *, stream=None):
    """Allocate a C-contiguous device array, without initialising its elements.

    Args:
        shape: An integer, or a sequence of up to 32.
        dtype: Anything that `numpy.dtype` accepts, with a fixed size, native byte order and no Python objects.
        stream: The stream that will use the array first, which also decides the device. Defaults to the current one.

    Returns:
        The new array.

    Raises:
        TypeError: The shape is not made of integers, or a GPU cannot hold the dtype.
        ValueError: The shape is negative or too large.
        OutOfMemoryError: The device is full, or the allocation would pass `memory_limit`.
    """
    cdef Py_ssize_t extents[MAX_DIMS]
    cdef int ndim = parse_shape(shape, extents)
    cdef ArrayCore array = allocate(extents, ndim, dtype_info_of(dtype), resolve_stream(stream, None))
    if unlikely(array.size and (<Allocation>array._owner).is_reused):
        array._accesses = SharedLog(array._owner)
    return array


def empty_result(shape, dtype, stream):
    """Do `empty` for an array that the caller is about to overwrite."""
    cdef Py_ssize_t extents[MAX_DIMS]
    cdef int ndim = parse_shape(shape, extents)
    return allocate(extents, ndim, dtype_info_of(dtype), resolve_stream(stream, None))


def checked_shape(shape):
    """Validate a shape from the user, and return it as a tuple of ints."""
    cdef Py_ssize_t extents[MAX_DIMS]
    return tuple([extents[i] for i in range(parse_shape(shape, extents))])


cdef class MirrorCore:
    """The base class of `Mirrored`, by which compiled code recognises one."""


cdef class DescriptorCore:
    """The base class of `Texture` and `TensorMap`, which a kernel takes as `size` bytes that refer to an array.

    The subclass's `_bytes_for(reads, are_its_own)` returns those, given the ways in which the kernel reads the texture
    there, or else may read it. `accesses` is the log of its own handles, if it has any.
    """

    def __init__(self, Py_ssize_t size, ArrayCore array not None, bint writes, AccessLog accesses):
        self._size, self._array, self._writes, self._accesses = size, array, writes, accesses
