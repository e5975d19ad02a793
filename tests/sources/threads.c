/* An extension whose own threads call cudrv's table. */
#include <Python.h>

#include <cudrv.h>
#include <pthread.h>
#include <unistd.h>

static const cudrv_api *api;
static int finished, started;
static pthread_t running[3];

/* Each thread fails with a size of its own, which must be the one in its message. */
static void *work(void *number) {
    char expected[32];
    size_t nbytes = SIZE_MAX - (size_t)number;
    void *ptr;
    cudrv_lease lease;
    long faults = api->allocate(nbytes, NULL, &ptr) != CUDRV_OUT_OF_MEMORY;
    faults += api->lease(0, -1, &lease) || api->allocate(1000, lease.stream, &ptr) ||
              api->deallocate(ptr, lease.stream) || api->release(lease.handle);
    snprintf(expected, sizeof expected, "%zu", nbytes);
    faults += !strstr(api->last_error(), expected);
    __atomic_add_fetch(&finished, 1, __ATOMIC_SEQ_CST);
    usleep(1000);
    return (void *)faults;
}

/* The threads end while this one has the GIL, as when a pool is shut down from Python. */
static PyObject *churn(PyObject *module, PyObject *given) {
    pthread_t threads[16];
    long count = PyLong_AsLong(given), faults = 0;
    finished = 0;
    for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    Py_BEGIN_ALLOW_THREADS
    while (__atomic_load_n(&finished, __ATOMIC_SEQ_CST) < count) usleep(100);
    Py_END_ALLOW_THREADS
    for (long i = 0; i < count; i++) {
        void *result;
        pthread_join(threads[i], &result);
        faults += (long)result;
    }
    return PyLong_FromLong(faults);
}

static PyObject *count_states(PyObject *module, PyObject *unused) {
    long count = 0;
    PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    for (; state; state = PyThreadState_Next(state)) count++;
    return PyLong_FromLong(count);
}

static PyObject *keeps_exception(PyObject *module, PyObject *unused) {
    PyErr_SetString(PyExc_ZeroDivisionError, "on its way out");
    int kept = api->synchronize(NULL) == CUDRV_OK && api->release(0) == CUDRV_INVALID &&
               PyErr_ExceptionMatches(PyExc_ZeroDivisionError);
    PyErr_Clear();
    return PyBool_FromLong(kept);
}

/* One thread holds the only lease for good, and the others wait for it. Python must not end any of them. */
static void *call_until_refused(void *unused) {
    cudrv_lease lease;
    __atomic_add_fetch(&started, 1, __ATOMIC_SEQ_CST);
    int status = api->lease(0, -1, &lease);
    while (status == CUDRV_OK) status = api->synchronize(NULL);
    return (void *)(long)status;
}

static void join_running(void) {
    int refused = 0;
    for (int i = 0; i < 3; i++) {
        void *status;
        pthread_join(running[i], &status);
        refused += (long)status == CUDRV_SHUT_DOWN;
    }
    if (refused == 3) puts("every thread saw CUDRV_SHUT_DOWN");
}

static PyObject *leave_running(PyObject *module, PyObject *unused) {
    for (int i = 0; i < 3; i++) pthread_create(&running[i], NULL, call_until_refused, NULL);
    atexit(join_running);
    Py_BEGIN_ALLOW_THREADS
    while (__atomic_load_n(&started, __ATOMIC_SEQ_CST) < 3) usleep(100);
    usleep(20000);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"churn", churn, METH_O},
    {"count_states", count_states, METH_NOARGS},
    {"keeps_exception", keeps_exception, METH_NOARGS},
    {"leave_running", leave_running, METH_NOARGS},
    {NULL},
};
static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "threads", .m_methods = functions};

PyMODINIT_FUNC PyInit_threads(void) { return (api = cudrv_import()) ? PyModule_Create(&definition) : NULL; }
