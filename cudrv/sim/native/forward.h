/* What the stand-ins for libcuda and libcufft share: handing a call to Python.
 *
 * They link against no Python, because `python -m cudrv.sim` preloads them into every child process, shells included.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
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

/* Python counts as uninitialised as soon as its exit handlers have run. */
static __attribute__((noinline)) int forward(struct call *call, int status_without_python) {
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
