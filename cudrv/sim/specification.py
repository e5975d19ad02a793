"""The limits of the simulated device that are the same for every card in `model.py`."""

CUFFT_VERSION = 12000

MULTIPROCESSORS = 4
MAX_THREADS_PER_BLOCK = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
SHARED_PER_BLOCK = 48 * 1024
# The reserved shared memory that a kernel can use, as cooperative groups do.
SCRATCH_BYTES = 1024
# By the name of a CUlimit: what a context starts with, and the most that it takes.
LIMITS = {"STACK_SIZE": (1024, 511 << 10), "PRINTF_FIFO_SIZE": (1 << 20, 2**40), "MALLOC_HEAP_SIZE": (8 << 20, 2**40)}
LEAST_PRIORITY, GREATEST_PRIORITY = 0, -5

# By the name of a CUdevice_attribute. Those that the model does not add are zero: features that the device lacks.
ATTRIBUTES = {
    "MAX_THREADS_PER_BLOCK": MAX_THREADS_PER_BLOCK,
    **{f"MAX_BLOCK_DIM_{axis}": limit for axis, limit in zip("XYZ", MAX_BLOCK, strict=True)},
    **{f"MAX_GRID_DIM_{axis}": limit for axis, limit in zip("XYZ", MAX_GRID, strict=True)},
    "MAX_SHARED_MEMORY_PER_BLOCK": SHARED_PER_BLOCK,
    "TOTAL_CONSTANT_MEMORY": 65536,
    "WARP_SIZE": 32,
    "MAX_PITCH": 2**31 - 1,
    "MAX_REGISTERS_PER_BLOCK": 65536,
    "MAX_REGISTERS_PER_MULTIPROCESSOR": 65536,
    "CLOCK_RATE": 1_000_000,
    "MEMORY_CLOCK_RATE": 2_619_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 5120,
    "L2_CACHE_SIZE": 50 << 20,
    "TEXTURE_ALIGNMENT": 512,
    "TEXTURE_PITCH_ALIGNMENT": 32,
    "MAXIMUM_TEXTURE1D_LINEAR_WIDTH": 2**28,
    "MAXIMUM_TEXTURE2D_LINEAR_WIDTH": 2**17,
    "MAXIMUM_TEXTURE2D_LINEAR_HEIGHT": 65000,
    "MAXIMUM_TEXTURE2D_LINEAR_PITCH": 2**21 - 32,
    **{f"MAXIMUM_TEXTURE3D_{axis}": 2**14 for axis in ("WIDTH", "HEIGHT", "DEPTH")},
    "MULTIPROCESSOR_COUNT": MULTIPROCESSORS,
    "ASYNC_ENGINE_COUNT": 3,
    "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": 2,
    **dict.fromkeys(
        (
            "GPU_OVERLAP",
            "CAN_MAP_HOST_MEMORY",
            "CONCURRENT_KERNELS",
            "UNIFIED_ADDRESSING",
            "STREAM_PRIORITIES_SUPPORTED",
            "GLOBAL_L1_CACHE_SUPPORTED",
            "LOCAL_L1_CACHE_SUPPORTED",
            "COMPUTE_PREEMPTION_SUPPORTED",
            "COOPERATIVE_LAUNCH",
            "VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",
            "VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED",
            "HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED",
        ),
        1,
    ),
}
