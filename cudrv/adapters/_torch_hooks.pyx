"""The two C functions that PyTorch's pluggable allocator looks up in this module by name."""

from cpython.exc cimport PyErr_SetInterrupt
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free

cdef extern from *:
    """
    struct freed { void* ptr; struct freed* next; };
    static struct freed* freed_blocks;
    static void* (*on_allocate)(size_t, int, void*);
    static int (*on_freed)(void*);

    static struct freed* take_freed(void) { return __atomic_exchange_n(&freed_blocks, NULL, __ATOMIC_ACQUIRE); }

    __attribute__((visibility("default"))) void* cudrv_torch_allocate(size_t nbytes, int device, void* stream) {
        return Py_IsInitialized() ? on_allocate(nbytes, device, stream) : NULL;
    }

    /* PyTorch calls this under its allocator's lock, for which a thread that has the GIL may be waiting. */
    __attribute__((visibility("default"))) void cudrv_torch_free(void* ptr, size_t nbytes, int device, void* stream) {
        struct freed *head = NULL, *block = malloc(sizeof *block);
        if (!block) return;
        block->ptr = ptr;
        do block->next = head;
        while (!__atomic_compare_exchange_n(&freed_blocks, &head, block, 1, __ATOMIC_RELEASE, __ATOMIC_RELAXED));
        if (!head && Py_IsInitialized()) Py_AddPendingCall(on_freed, NULL);
    }
    """
    struct freed:
        void* ptr
        freed* next
    freed* take_freed() noexcept
    void* (*on_allocate)(size_t, int, void*) noexcept nogil
    int (*on_freed)(void*) noexcept

ALLOCATE, FREE = "cudrv_torch_allocate", "cudrv_torch_free"

# The `LentMemory` of each block that PyTorch holds.
cdef dict lent = {}
cdef object lend = None


def install(function):
    """Set `function(nbytes, device, stream)`, which returns a `LentMemory`."""
    global lend
    lend = function


def drop_freed():
    """Drop the blocks that PyTorch has freed. It makes no driver call."""
    cdef freed* done
    cdef freed* block = take_freed()
    while block != NULL:
        lent.pop(<uintptr_t>block.ptr, None)
        done, block = block, block.next
        free(done)


cdef int drop_pending(void* unused) noexcept:
    drop_freed()
    return 0


cdef void* allocate(size_t nbytes, int device, void* stream) noexcept with gil:
    """Return NULL if there is no memory, for which PyTorch raises its own error. Any other exception is printed too."""
    drop_freed()
    try:
        memory = lend(nbytes, device, <uintptr_t>stream)
    except MemoryError:
        return NULL
    except KeyboardInterrupt:
        PyErr_SetInterrupt()
        return NULL
    lent[memory.ptr] = memory
    return <void*><uintptr_t>memory.ptr


on_allocate, on_freed = allocate, drop_pending
