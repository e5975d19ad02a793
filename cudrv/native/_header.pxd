# What `cudrv.h` declares.

from libc.stdint cimport int32_t, int64_t, uint64_t

cdef extern from "cudrv.h":
    ctypedef void* cudrv_stream
    ctypedef uint64_t cudrv_handle

    # It has the layout of `Tensor` in interop/_dlpack.pxd.
    ctypedef struct cudrv_tensor:
        pass

    cdef union Value:
        int64_t integer
        uint64_t natural
        double real
        const void* pointer

    ctypedef struct cudrv_argument:
        int32_t kind
        size_t size
        Value value

    enum:
        CUDRV_ARGUMENT_INT, CUDRV_ARGUMENT_UINT, CUDRV_ARGUMENT_REAL, CUDRV_ARGUMENT_ARRAY
        CUDRV_ARGUMENT_CONST_ARRAY, CUDRV_ARGUMENT_ADDRESS, CUDRV_ARGUMENT_BYTES

    enum:
        CUDRV_INVALID, CUDRV_OUT_OF_MEMORY, CUDRV_COMPILE_FAILED, CUDRV_DRIVER_FAILED, CUDRV_CAPTURE_FAILED
        CUDRV_UNAVAILABLE, CUDRV_TIMED_OUT, CUDRV_INTERRUPTED, CUDRV_FAILED

    enum:
        CUDRV_CURRENT_DEVICE, CUDRV_ANY_DEVICE

    ctypedef struct cudrv_uses:
        const cudrv_tensor* reads
        size_t read_count
        const cudrv_tensor* writes
        size_t write_count

    ctypedef struct cudrv_options:
        int32_t axes
        int64_t threads[3]
        int64_t grid[3]
        int64_t block[3]
        int64_t cluster[3]
        size_t shared
        int32_t cooperative
        const cudrv_uses* uses

    ctypedef struct cudrv_lease:
        cudrv_handle handle
        void* context
        cudrv_stream stream
        int32_t device

    ctypedef struct cudrv_view:
        cudrv_handle handle
        cudrv_tensor tensor
        int32_t readonly
