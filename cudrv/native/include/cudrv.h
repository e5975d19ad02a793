/* cudrv's interface for native code: a table of C functions that is fetched from Python, so nothing is linked.
 *
 * Any thread may call any function, with or without the GIL; each takes the GIL while it runs. Each returns CUDRV_OK
 * or another status, and then `last_error` has the message. Include Python.h first to get `cudrv_import`, and dlpack.h
 * first to have `cudrv_tensor` be its DLTensor. The manual's page "Native hosts" has examples.
 */
#ifndef CUDRV_H
#define CUDRV_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    CUDRV_OK = 0,
    CUDRV_INVALID = 1, /* a bad value, or a launch that does not match the kernel's signature */
    CUDRV_OUT_OF_MEMORY = 2,
    CUDRV_COMPILE_FAILED = 3,
    CUDRV_DRIVER_FAILED = 4, /* the driver or cuFFT has failed, or the context is closed */
    CUDRV_CAPTURE_FAILED = 5,
    CUDRV_UNAVAILABLE = 6, /* a driver, GPU or library is missing */
    CUDRV_TIMED_OUT = 7,
    CUDRV_INTERRUPTED = 8, /* Ctrl-C has ended a wait */
    CUDRV_SHUT_DOWN = 9,   /* Python is exiting, or has exited */
    CUDRV_FAILED = 10      /* anything else, such as a file that cannot be read */
};

/* A CUstream, or a cudaStream_t. NULL is the default stream of the thread's context, or else of device 0. */
typedef struct CUstream_st *cudrv_stream;

/* Names a module, a kernel, a lease, an access or a view until it is given to `release`. None is 0 or is reused. */
typedef uint64_t cudrv_handle;

#ifdef DLPACK_DLPACK_H_
typedef DLTensor cudrv_tensor;
#else
typedef struct {
    void *data;
    struct { int32_t device_type, device_id; } device; /* the type is 2 for device memory, and 3 for pinned memory */
    int32_t ndim;
    struct { uint8_t code, bits; uint16_t lanes; } dtype;
    int64_t *shape;
    int64_t *strides; /* in elements, or NULL for C order */
    uint64_t byte_offset;
} cudrv_tensor;
#endif

/* DLPack's codes for a dtype. */
enum { CUDRV_INT = 0, CUDRV_UINT = 1, CUDRV_FLOAT = 2, CUDRV_BFLOAT = 4, CUDRV_COMPLEX = 5, CUDRV_BOOL = 6 };

/* Describe a C-contiguous array of device memory. `shape` must outlive the result. */
static inline cudrv_tensor cudrv_make_tensor(void *data, int device, int code, int bits, int ndim, int64_t *shape) {
    cudrv_tensor tensor;
    tensor.data = data;
#if defined(__cplusplus) && defined(DLPACK_DLPACK_H_)
    tensor.device.device_type = kDLCUDA;
#else
    tensor.device.device_type = 2;
#endif
    tensor.device.device_id = device;
    tensor.ndim = ndim;
    tensor.dtype.code = (uint8_t)code;
    tensor.dtype.bits = (uint8_t)bits;
    tensor.dtype.lanes = 1;
    tensor.shape = shape;
    tensor.strides = NULL;
    tensor.byte_offset = 0;
    return tensor;
}

/* One argument of a launch. Make it with the functions below. It is checked against the parameter's C++ type. */
typedef struct {
    int32_t kind;
    size_t size;
    union { int64_t integer; uint64_t natural; double real; const void *pointer; } value;
} cudrv_argument;

enum {
    CUDRV_ARGUMENT_INT = 1,
    CUDRV_ARGUMENT_UINT = 2,
    CUDRV_ARGUMENT_REAL = 3,
    CUDRV_ARGUMENT_ARRAY = 4,
    CUDRV_ARGUMENT_CONST_ARRAY = 5,
    CUDRV_ARGUMENT_ADDRESS = 6,
    CUDRV_ARGUMENT_BYTES = 7
};

#define CUDRV_MAKE_(its_kind, field, given, nbytes) \
    cudrv_argument made; made.kind = its_kind; made.size = nbytes; made.value.field = given; return made
static inline cudrv_argument cudrv_int(int64_t value) { CUDRV_MAKE_(CUDRV_ARGUMENT_INT, integer, value, 0); }
static inline cudrv_argument cudrv_uint(uint64_t value) { CUDRV_MAKE_(CUDRV_ARGUMENT_UINT, natural, value, 0); }
static inline cudrv_argument cudrv_real(double value) { CUDRV_MAKE_(CUDRV_ARGUMENT_REAL, real, value, 0); }
/* For a pointer, a span or an mdspan. NULL is a null pointer. */
static inline cudrv_argument cudrv_array(const cudrv_tensor *tensor) {
    CUDRV_MAKE_(CUDRV_ARGUMENT_ARRAY, pointer, tensor, 0);
}
/* The same, for an array that a kernel must not write. */
static inline cudrv_argument cudrv_const_array(const cudrv_tensor *tensor) {
    CUDRV_MAKE_(CUDRV_ARGUMENT_CONST_ARRAY, pointer, tensor, 0);
}
/* A bare device address, which is neither checked nor ordered. */
static inline cudrv_argument cudrv_address(const void *address) {
    CUDRV_MAKE_(CUDRV_ARGUMENT_ADDRESS, pointer, address, 0);
}
/* A struct, by its bytes. If it has pointers, the launch must list its arrays in `uses`. */
static inline cudrv_argument cudrv_bytes(const void *data, size_t size) {
    CUDRV_MAKE_(CUDRV_ARGUMENT_BYTES, pointer, data, size);
}
#undef CUDRV_MAKE_

/* The arrays that some work reads, and those that it writes. */
typedef struct {
    const cudrv_tensor *reads;
    size_t read_count;
    const cudrv_tensor *writes;
    size_t write_count;
} cudrv_uses;

/* A launch's options, which are those of a launch from Python. Start from zeros. */
typedef struct {
    int32_t axes;       /* how many items of the four arrays count; 0 means 1. A 0 among them launches nothing */
    int64_t threads[3]; /* the total, or else give `grid` and `block`. With neither, nothing is launched */
    int64_t grid[3];
    int64_t block[3];   /* with `threads`, zeros choose the size with the best occupancy */
    int64_t cluster[3];
    size_t shared;
    int32_t cooperative;
    const cudrv_uses *uses; /* the arrays that the kernel reaches by bare addresses, or NULL */
} cudrv_options;

typedef struct {
    cudrv_handle handle;
    struct CUctx_st *context;
    cudrv_stream stream;
    int32_t device;
} cudrv_lease;

enum { CUDRV_CURRENT_DEVICE = -1, CUDRV_ANY_DEVICE = -2 };

typedef struct {
    cudrv_handle handle;
    cudrv_tensor tensor;
    int32_t readonly;
} cudrv_view;

/* The transforms of `fft`, which are NumPy's fftn, ifftn, rfftn and irfftn. */
enum { CUDRV_FFT = 0, CUDRV_IFFT = 1, CUDRV_RFFT = 2, CUDRV_IRFFT = 3 };

/* Later releases only add functions at the end, so a table that is large enough has all of these. */
typedef struct {
    size_t size;

    /* The message of this thread's last failed call, in UTF-8. It is valid until the thread's next failure. */
    const char *(*last_error)(void);

    /* Take memory from cudrv's allocator, for use on `stream`. No bytes give NULL. */
    int (*allocate)(size_t nbytes, cudrv_stream stream, void **ptr);
    /* Give it back. Any reuse follows the work queued on `stream` so far, and all that cudrv has queued on it. */
    int (*deallocate)(void *ptr, cudrv_stream stream);

    /* Promise not to destroy a stream before `drop_stream`. Calls on it then need not each record an event. */
    int (*keep_stream)(cudrv_stream stream);
    /* Wait for the stream, and end that promise. */
    int (*drop_stream)(cudrv_stream stream);
    int (*synchronize)(cudrv_stream stream);

    /* Take a slot and a pooled stream, waiting for at most `timeout` seconds unless that is negative. `release`, on
     * any thread, waits for the stream and returns them. */
    int (*lease)(int device, double timeout, cudrv_lease *lease);

    /* Order the caller's own work on `stream` as one operation on some arrays. The stream's context is current until
     * the same thread gives `access` to `release`. */
    int (*begin_access)(cudrv_stream stream, const cudrv_uses *uses, cudrv_handle *access);

    /* Compile CUDA C++, with NVRTC's or nvcc's options. `name` is for messages, and may be NULL. */
    int (*compile)(const char *source, const char *name, const char *const *options, size_t option_count,
                   cudrv_handle *module);
    /* Open a bundle, a cubin, PTX or a fatbin. */
    int (*load)(const void *image, size_t nbytes, cudrv_handle *module);
    int (*load_file)(const char *path, cudrv_handle *module);
    /* Look up a kernel, an instance or a template by its C++ name. `signature` may be NULL. */
    int (*kernel)(cudrv_handle module, const char *name, const char *signature, cudrv_handle *kernel);

    /* Check the arguments and queue a launch, in order with all other work on its arrays. */
    int (*launch)(cudrv_handle kernel, const cudrv_options *options, const cudrv_argument *arguments, size_t count,
                  cudrv_stream stream);
    /* Transform `source` into `target`. NULL `axes` are the last `axis_count`. `norm` is NumPy's, or NULL. */
    int (*fft)(int transform, const cudrv_tensor *source, const cudrv_tensor *target, const int *axes,
               size_t axis_count, const char *norm, cudrv_stream stream);

    /* Make a handle for a Module or a Kernel of Python's, which is a PyObject*. */
    int (*from_python)(void *object, cudrv_handle *handle);
    /* Describe a device array of any library, which is a PyObject*. Until the view is released it keeps the array
     * alive, and work on its tensor is ordered with that library's. A read-only array is described by a copy. */
    int (*view)(void *object, cudrv_view *view);

    int (*release)(cudrv_handle handle);

    /* Do Context.close() for a CUcontext, or with NULL for the thread's. Modules and kernels stay valid. */
    int (*close_context)(struct CUctx_st *context);
} cudrv_api;

#ifdef Py_PYTHON_H
/* Import cudrv and return its table, or NULL with a Python exception set. Call it with the GIL. */
static inline const cudrv_api *cudrv_import(void) {
    PyObject *module = PyImport_ImportModule("cudrv.native");
    PyObject *capsule = module ? PyObject_GetAttrString(module, "table") : NULL;
    const cudrv_api *api = capsule ? (const cudrv_api *)PyCapsule_GetPointer(capsule, "cudrv.native.table") : NULL;
    Py_XDECREF(capsule);
    Py_XDECREF(module);
    if (api && api->size < sizeof(cudrv_api)) {
        PyErr_SetString(PyExc_ImportError, "this code was built with the cudrv.h of a newer cudrv; upgrade cudrv");
        return NULL;
    }
    return api;
}

/* Set a Python exception for a failed call, and return NULL. Call it with the GIL, on the thread of that call. */
static inline PyObject *cudrv_raise(const cudrv_api *api, int status) {
    PyObject *kind = status == CUDRV_INVALID         ? PyExc_ValueError
                     : status == CUDRV_OUT_OF_MEMORY ? PyExc_MemoryError
                     : status == CUDRV_TIMED_OUT     ? PyExc_TimeoutError
                     : status == CUDRV_INTERRUPTED   ? PyExc_KeyboardInterrupt
                                                     : PyExc_RuntimeError;
    PyErr_SetString(kind, api->last_error());
    return NULL;
}
#endif

#ifdef __cplusplus
}
#endif

#endif
