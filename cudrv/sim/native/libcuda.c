/* Stands in for libcuda.so.1: its symbols, and the numbered entry points that cuGetProcAddress hands out. */
#include "forward.h"

#include <unistd.h>

enum { DEINITIALIZED = 4, NOT_SUPPORTED = 801, UNKNOWN = 999 };

static __attribute__((noinline)) int enter(word slot, const char *name, const word *arguments) {
    struct call call = {{0}, name, slot, UNKNOWN};
    for (int index = 0; index < 14; index++) call.arguments[index] = arguments[index];
    return forward(&call, DEINITIALIZED);
}

/* Functions that the simulator lacks are exported too, and refused by name when called. */
#define X(name) int name(PARAMETERS) { return enter(0, #name, (word[])ARGUMENTS); }
#include "symbols.h"
#undef X

/* NVRTC asks for a private table for its cache. It goes on after a refusal, but crashes if the symbol is missing. */
int cuGetExportTable(const void **table, const void *id) {
    *table = NULL;
    return NOT_SUPPORTED;
}

/* Slots are numbered in octal, 0000 to 01777. */
#define TIMES8(X, p) X(p##0) X(p##1) X(p##2) X(p##3) X(p##4) X(p##5) X(p##6) X(p##7)
#define TIMES64(X, p) \
    TIMES8(X, p##0) TIMES8(X, p##1) TIMES8(X, p##2) TIMES8(X, p##3) \
    TIMES8(X, p##4) TIMES8(X, p##5) TIMES8(X, p##6) TIMES8(X, p##7)
#define TIMES512(X, p) \
    TIMES64(X, p##0) TIMES64(X, p##1) TIMES64(X, p##2) TIMES64(X, p##3) \
    TIMES64(X, p##4) TIMES64(X, p##5) TIMES64(X, p##6) TIMES64(X, p##7)
#define EACH_SLOT(X) TIMES512(X, 00) TIMES512(X, 01)
#define DEFINE(slot) static int slot_##slot(PARAMETERS) { return enter(slot, NULL, (word[])ARGUMENTS); }
#define ADDRESS(slot) slot_##slot,

EACH_SLOT(DEFINE)
int (*const cudrv_sim_slots[])(PARAMETERS) = {EACH_SLOT(ADDRESS)};

/* Unlike a pthread id, this is never given to a later thread, which would inherit a context stack. */
word cudrv_sim_thread(void) {
    static word count;
    static __thread word number;
    if (!number) number = __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
    return number;
}

int cudrv_sim_unread_reports;

static void fail_if_reported(int status, void *unused) {
    if (status || !cudrv_sim_unread_reports) return;
    fflush(NULL);
    _exit(1);
}

void cudrv_sim_guard_exit(void) { on_exit(fail_if_reported, NULL); }
