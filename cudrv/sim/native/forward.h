/* What the stand-ins for libcuda and libcufft share: handing a call to Python.
 *
 * They link against no Python, because `python -m cudrv.sim` preloads them into every child process, shells included.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Every served function takes at most 14 integers or pointers, so one signature fits all. Python ignores the surplus. */
typedef uint64_t word;
#define PARAMETERS \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m, word n
#define ARGUMENTS {a, b, c, d, e, f, g, h, i, j, k, l, m, n}

/* Mirrored in dispatch.py. */
struct call {
    word arguments[14];
    const char *name; /* NULL for a function that is known by its slot */
    word slot;
    int32_t status;
    int16_t started;
    int16_t interrupted;
};

void *cudrv_sim_serve; /* a Python callable that takes the address of a call; set by install() */

static struct {
    int (*Py_IsInitialized)(void);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int);
    int (*PyRun_SimpleString)(const char *);
    void *(*PyObject_CallFunction)(void *, const char *, ...);
    void (*Py_DecRef)(void *);
    int (*PyErr_ExceptionMatches)(void *);
    void (*PyErr_Clear)(void);
    void (*PyErr_Fetch)(void **, void **, void **);
    void (*PyErr_Restore)(void *, void *, void *);
    void (*PyErr_WriteUnraisable)(void *);
    void (*PyErr_SetInterrupt)(void);
    void **PyExc_KeyboardInterrupt;
} python;

static __attribute__((constructor)) void find_python(void) {
#define FIND(symbol) python.symbol = dlsym(RTLD_DEFAULT, #symbol);
    FIND(Py_IsInitialized) FIND(PyGILState_Ensure) FIND(PyGILState_Release) FIND(PyRun_SimpleString)
    FIND(PyObject_CallFunction) FIND(Py_DecRef) FIND(PyErr_ExceptionMatches) FIND(PyErr_Clear) FIND(PyErr_Fetch)
    FIND(PyErr_Restore) FIND(PyErr_WriteUnraisable) FIND(PyErr_SetInterrupt) FIND(PyExc_KeyboardInterrupt)
    dlerror(); /* a process without Python must not find this failure left behind */
}

/* Ctrl-C cannot be raised through C. As with a real driver, the call completes and the interrupt follows it. */
static void serve(struct call *call) {
    void *result;
    while (!(result = python.PyObject_CallFunction(cudrv_sim_serve, "K", (unsigned long long)(uintptr_t)call))) {
        if (!python.PyErr_ExceptionMatches(*python.PyExc_KeyboardInterrupt)) {
            python.PyErr_WriteUnraisable(cudrv_sim_serve);
            break;
        }
        python.PyErr_Clear();
        call->interrupted = 1;
        if (call->started) break;
    }
    python.Py_DecRef(result);
    if (call->interrupted) python.PyErr_SetInterrupt();
}

static void initialize_python(const char *executable, int is_linked_in) {
    int (*is_finalizing)(void) = dlsym(RTLD_DEFAULT, "Py_IsFinalizing") ?: dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
    if (is_finalizing()) return;
    void *(*decode)(const char *, void *) = dlsym(RTLD_DEFAULT, "Py_DecodeLocale");
    ((void (*)(void *))dlsym(RTLD_DEFAULT, "Py_SetProgramName"))(decode(executable, NULL));
    ((void (*)(int))dlsym(RTLD_DEFAULT, "Py_InitializeEx"))(0);
    /* Python finds an installed cudrv by itself, but not a checkout. */
    python.PyRun_SimpleString("__import__('sys').path.append(__import__('os').environ['CUDRV_SIM_ROOT'])");
    /* A host that goes on to call Py_Initialize expects to have the GIL. */
    if (!is_linked_in) ((void *(*)(void))dlsym(RTLD_DEFAULT, "PyEval_SaveThread"))();
}

/* Start Python in a native program that `--exec` has run, if it has none running. */
static void start_python(void) {
    const char *executable = getenv("CUDRV_SIM_PYTHON"), *library = getenv("CUDRV_SIM_LIBPYTHON");
    if (!executable || !library) return;
    int is_linked_in = python.Py_IsInitialized != NULL;
    if (!is_linked_in && !dlopen(library, RTLD_NOW | RTLD_GLOBAL)) {
        fprintf(stderr, "cudrv.sim: a program with no Python of its own needs a shared libpython: %s\n", dlerror());
        return;
    }
    find_python();
    if (!python.Py_IsInitialized()) initialize_python(executable, is_linked_in);
}

static __attribute__((noinline)) int forward(struct call *call, int status_without_python) {
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_python);
    /* Python counts as uninitialised as soon as its exit handlers have run. */
    if (!python.Py_IsInitialized || !python.Py_IsInitialized()) return status_without_python;
    int state = python.PyGILState_Ensure();
    void *raised[3]; /* the caller may be cleaning up on its way out with an exception */
    python.PyErr_Fetch(raised, raised + 1, raised + 2);
    /* A process that inherited the preloaded libraries starts its simulator on the first call. */
    if (!cudrv_sim_serve) python.PyRun_SimpleString("__import__('cudrv.sim').sim.installed()");
    if (cudrv_sim_serve) serve(call);
    python.PyErr_Restore(raised[0], raised[1], raised[2]);
    python.PyGILState_Release(state);
    return call->status;
}
