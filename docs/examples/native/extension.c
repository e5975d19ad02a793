/* A C extension that uses cudrv's table, and links to nothing. `power(signal, out)` writes |rfft(signal)|^2.
 *
 *     cc -shared -fPIC extension.c $(python3-config --includes) \
 *        -I$(python -c "import cudrv; print(cudrv.get_include())") -o extension.so
 */
#include <Python.h>

#include <cudrv.h>

static const cudrv_api *api;
static cudrv_handle square;

static const char SOURCE[] =
    "__global__ void square(const float2* bins, float* out, int n) {\n"
    "  int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "  if (i < n) out[i] = bins[i].x * bins[i].x + bins[i].y * bins[i].y;\n"
    "}";

/* The spectrum is a temporary from cudrv's allocator. Freeing it need not wait for the work on it. */
static int queue_power(const cudrv_view *signal, const cudrv_view *out, cudrv_stream stream) {
    int64_t count = out->tensor.shape[0];
    void *memory;
    int status = api->allocate((size_t)count * 8, stream, &memory);
    if (status) return status;
    cudrv_tensor bins = cudrv_make_tensor(memory, out->tensor.device.device_id, CUDRV_COMPLEX, 64, 1, &count);
    cudrv_argument target = out->readonly ? cudrv_const_array(&out->tensor) : cudrv_array(&out->tensor);
    cudrv_argument arguments[] = {cudrv_const_array(&bins), target, cudrv_int(count)};
    cudrv_options options = {.threads = {count}};
    status = api->fft(CUDRV_RFFT, &signal->tensor, &bins, NULL, 1, NULL, stream);
    if (!status) status = api->launch(square, &options, arguments, 3, stream);
    int freed = api->deallocate(memory, stream);
    return status ? status : freed;
}

static int run_in_lease(const cudrv_view *signal, const cudrv_view *out) {
    cudrv_lease lease;
    int status = api->lease(out->tensor.device.device_id, -1, &lease);
    if (status) return status;
    status = queue_power(signal, out, lease.stream);
    int released = api->release(lease.handle);
    return status ? status : released;
}

static PyObject *power(PyObject *module, PyObject *args) {
    PyObject *signal_object, *out_object;
    cudrv_view signal, out;
    if (!PyArg_ParseTuple(args, "OO", &signal_object, &out_object)) return NULL;
    int status = api->view(signal_object, &signal);
    if (status) return cudrv_raise(api, status);
    if (!(status = api->view(out_object, &out))) {
        if (out.tensor.ndim == 1) {
            Py_BEGIN_ALLOW_THREADS
            status = run_in_lease(&signal, &out);
            Py_END_ALLOW_THREADS
        } else {
            PyErr_SetString(PyExc_ValueError, "out must have one axis");
        }
        api->release(out.handle);
    }
    api->release(signal.handle);
    if (status) return cudrv_raise(api, status);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {{"power", power, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "extension", .m_methods = functions};

PyMODINIT_FUNC PyInit_extension(void) {
    cudrv_handle module;
    if (!(api = cudrv_import())) return NULL;
    int status = api->compile(SOURCE, "square.cu", NULL, 0, &module);
    if (status) return cudrv_raise(api, status);
    status = api->kernel(module, "square", NULL, &square);
    api->release(module);
    return status ? cudrv_raise(api, status) : PyModule_Create(&definition);
}
