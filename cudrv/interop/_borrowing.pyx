"""Reading another library's array on that library's own stream, which takes no import."""

from cudrv.arrays._array cimport wrap
from cudrv.arrays._dtype cimport DTypeInfo
from cudrv.bindings._driver_table cimport is_capturing
from cudrv.interop._foreign_array cimport (
    ArrayInfo,
    ArrayLibrary,
    current_handle,
    is_traced,
    library_of,
    stream_or_default,
)
from cudrv.interop._histories cimport may_have_history
from cudrv.ordering._access_log cimport AccessLog
from cudrv.streams._selection cimport ContextCore, hosts_context, selects_nothing


cdef tuple borrowed(object value):
    """Return a device array over `value` and its library's current stream, or None if it must be imported.

    That stream orders the memory's use and reuse. So the array serves for one call there, and holds and logs nothing.
    """
    cdef ArrayLibrary library = library_of(value)
    cdef ArrayInfo info
    cdef int axis
    if library is None or not selects_nothing() or not library.read_metadata(value, &info):
        return None
    if info.strides == NULL or may_have_history(info.ptr, info.ptr + info.nbytes):
        return None
    cdef DTypeInfo element = <DTypeInfo>info.element
    cdef ContextCore context = <ContextCore>info.context
    shape = tuple([info.shape[axis] for axis in range(info.ndim)])
    strides = [info.strides[axis] * element.size for axis in range(info.ndim)]
    cdef size_t handle = current_handle(library, context)
    if hosts_context() is not None or is_traced(library) or (handle and is_capturing(<void*>handle)):
        return None
    array = wrap(info.ptr, shape, strides, element.dtype, context, AccessLog.__new__(AccessLog), None)
    array.readonly = True
    return array, stream_or_default(context, handle)
