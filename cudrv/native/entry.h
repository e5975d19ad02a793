/* The way from any thread into `_table.pyx`: taking the GIL, and turning an exception into a status. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cudrv.h"

/* `_table.pyx` fills these. Its functions need the GIL, and return -1 with an exception set. */
static cudrv_api inner;
static int (*report_exception)(void);

/* Python ends a thread that asks for the GIL during finalisation, so its exit first turns calls away. */
static int exiting, calls_under_way;

struct thread {
    char *message;
    /* Making a Python thread state takes longer than most calls, so a native thread keeps its first. */
    PyThreadState *state;
    struct thread *next;
};

static pthread_key_t thread_key;
static struct thread *ended_threads;

/* Deleting the state takes the GIL, which whoever joins this thread may hold. So that is left to a later call. */
static void end_thread(void *record) {
    struct thread *thread = record;
    free(thread->message);
    if (!thread->state) return free(thread);
    thread->next = __atomic_load_n(&ended_threads, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(&ended_threads, &thread->next, thread, 1, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
}

static void delete_ended_threads(void) {
    struct thread *next, *thread = __atomic_exchange_n(&ended_threads, NULL, __ATOMIC_ACQUIRE);
    for (; thread; thread = next) {
        next = thread->next;
        PyThreadState_Clear(thread->state);
#if PY_VERSION_HEX >= 0x030C0000
        /* Otherwise Python would forget the state of the thread that deletes it. */
        thread->state->_status.bound_gilstate = 0;
#endif
        PyThreadState_Delete(thread->state);
        free(thread);
    }
}

/* Python deletes the other threads' states in a forked child. */
static void forget_other_threads(void) { ended_threads = NULL, calls_under_way = 0; }

static int start_entries(void) {
    return pthread_key_create(&thread_key, end_thread) || pthread_atfork(NULL, NULL, forget_other_threads);
}

static int stop_entries(void) {
    __atomic_store_n(&exiting, 1, __ATOMIC_SEQ_CST);
    return __atomic_load_n(&calls_under_way, __ATOMIC_SEQ_CST);
}

static struct thread *this_thread(void) {
    struct thread *thread = pthread_getspecific(thread_key);
    if (!thread && (thread = calloc(1, sizeof *thread))) pthread_setspecific(thread_key, thread);
    return thread;
}

static void set_message(const char *message) {
    struct thread *thread = this_thread();
    if (!thread) return;
    free(thread->message);
    thread->message = strdup(message);
}

static const char *last_error(void) {
    struct thread *thread = pthread_getspecific(thread_key);
    return thread && thread->message ? thread->message : "";
}

struct call {
    PyGILState_STATE gil;
    /* The caller may be cleaning up on its way out with an exception. */
    PyObject *raised[3];
};

static int enter(struct call *call) {
    __atomic_add_fetch(&calls_under_way, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&exiting, __ATOMIC_SEQ_CST)) {
        __atomic_sub_fetch(&calls_under_way, 1, __ATOMIC_SEQ_CST);
        set_message("Python is exiting, or has exited");
        return 0;
    }
    struct thread *new_thread = PyGILState_GetThisThreadState() ? NULL : this_thread();
    call->gil = PyGILState_Ensure();
    call->raised[0] = NULL;
    if (PyErr_Occurred()) PyErr_Fetch(call->raised, call->raised + 1, call->raised + 2);
    if (new_thread) {
        /* This one is never released, which keeps the state. */
        PyGILState_Ensure();
        new_thread->state = PyThreadState_Get();
        delete_ended_threads();
    }
    return 1;
}

static int leave(struct call *call, int result) {
    int status = result < 0 ? report_exception() : CUDRV_OK;
    if (call->raised[0]) PyErr_Restore(call->raised[0], call->raised[1], call->raised[2]);
    PyGILState_Release(call->gil);
    __atomic_sub_fetch(&calls_under_way, 1, __ATOMIC_SEQ_CST);
    return status;
}

/* Each function of the table, with its parameters and their names. */
#define EACH_FUNCTION(X) \
    X(allocate, (size_t a, cudrv_stream b, void **c), (a, b, c)) \
    X(deallocate, (void *a, cudrv_stream b), (a, b)) \
    X(keep_stream, (cudrv_stream a), (a)) \
    X(drop_stream, (cudrv_stream a), (a)) \
    X(synchronize, (cudrv_stream a), (a)) \
    X(lease, (int a, double b, cudrv_lease *c), (a, b, c)) \
    X(begin_access, (cudrv_stream a, const cudrv_uses *b, cudrv_handle *c), (a, b, c)) \
    X(compile, (const char *a, const char *b, const char *const *c, size_t d, cudrv_handle *e), (a, b, c, d, e)) \
    X(load, (const void *a, size_t b, cudrv_handle *c), (a, b, c)) \
    X(load_file, (const char *a, cudrv_handle *b), (a, b)) \
    X(kernel, (cudrv_handle a, const char *b, const char *c, cudrv_handle *d), (a, b, c, d)) \
    X(launch, (cudrv_handle a, const cudrv_options *b, const cudrv_argument *c, size_t d, cudrv_stream e), \
      (a, b, c, d, e)) \
    X(fft, (int a, const cudrv_tensor *b, const cudrv_tensor *c, const int *d, size_t e, const char *f, \
            cudrv_stream g), (a, b, c, d, e, f, g)) \
    X(from_python, (void *a, cudrv_handle *b), (a, b)) \
    X(view, (void *a, cudrv_view *b), (a, b)) \
    X(release, (cudrv_handle a), (a)) \
    X(close_context, (struct CUctx_st *a), (a))

#define DEFINE(name, parameters, arguments) \
    static int outer_##name parameters { \
        struct call call; \
        return enter(&call) ? leave(&call, inner.name arguments) : CUDRV_SHUT_DOWN; \
    }
#define LIST(name, parameters, arguments) .name = outer_##name,

EACH_FUNCTION(DEFINE)
static cudrv_api outer = {.size = sizeof(cudrv_api), .last_error = last_error, EACH_FUNCTION(LIST)};
