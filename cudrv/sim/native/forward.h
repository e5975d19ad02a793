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

/* Mirrored in dispatch.py. The status travels here, as a ctypes callback that raises returns garbage. */
struct call {
    word arguments[14];
    const char *name; /* NULL for a function that is known by its slot */
    word slot;
    int32_t status;
    int32_t interrupted;
};

void (*cudrv_sim_serve)(struct call *); /* set by install() */

static void *python(const char *symbol) { return dlsym(RTLD_DEFAULT, symbol); }

static int python_is_running(void) {
    static int (*is_initialized)(void);
    if (!is_initialized) is_initialized = python("Py_IsInitialized");
    return is_initialized && is_initialized();
}

/* A process that inherited the preloaded libraries starts its simulator on the first call. */
static void start_inherited(void) {
    int state = ((int (*)(void))python("PyGILState_Ensure"))();
    ((int (*)(const char *))python("PyRun_SimpleString"))("__import__('cudrv.sim').sim.installed()");
    ((void (*)(int))python("PyGILState_Release"))(state);
}

static __attribute__((noinline)) int forward(struct call *call, int status_without_python) {
    if (!python_is_running()) return status_without_python;
    if (!cudrv_sim_serve) start_inherited();
    if (!cudrv_sim_serve) return status_without_python;
    cudrv_sim_serve(call);
    /* Ctrl-C cannot be raised through C, so it is delivered again. */
    if (call->interrupted) ((void (*)(void))python("PyErr_SetInterrupt"))();
    return call->status;
}
