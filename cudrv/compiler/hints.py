"""Reading the cause of a failure from NVRTC's log."""

import re

from cudrv._api.libraries import INSTALL
from cudrv.errors import CompileError

IMPLICIT_HEADER = "__cudrv_implicit.h"

_IMPLICIT = (
    r'identifier "(M_[A-Z0-9_]+|INFINITY|NAN|HUGE_VALF?|(FLT|DBL)_[A-Z_]+|[A-Z]+\d*_(MIN|MAX)|CHAR_BIT|offsetof'
    r'|u?int(\d+|ptr)_t)" is undefined'
)
_MISSING = r'(?:cannot|could not) open source file "([^"]+)"'
_NVIDIA = r"cuda[_/]|crt/|cub/|thrust/|nv/|cuComplex|cooperative_groups|mma\.h|vector_|device_launch|math_constants"
_HOST = r"[a-z_]+$|sys/|(unistd|time|pthread|windows|omp|mpi|Python|cublas\w*|cudnn|cufft)\.h$|(torch|ATen|pybind11)/"
_CURE = "Take it out, or put it under `#ifndef __CUDACC_RTC__`."


def lacks_implicit_names(log: str) -> bool:
    """Whether the source uses standard names with no include, as nvcc allows."""
    return bool(re.search(_IMPLICIT, log))


def explained(error: CompileError) -> CompileError:
    # Later errors often just follow from the first.
    first = re.search(r".*\berror\b.*", error.log)
    hint = first and _hint(first[0])
    return CompileError(f"{error}\n\n{hint}", error.log) if hint else error


def _hint(log: str) -> str | None:
    if re.search(r"(not allowed|not supported) in JIT mode|considered (a )?host", log):
        return (
            "This source has host code, such as main(), or a function or variable with no __device__. NVRTC compiles "
            f"only device code. {_CURE}"
        )
    if missing := re.search(_MISSING, log):
        if re.match(_NVIDIA, missing[1]):
            return f"If {missing[1]} is one of NVIDIA's headers, they are not all installed. {INSTALL}."
        if re.match(_HOST, missing[1]):
            return (
                f"{missing[1]} is a header for host code, and NVRTC compiles only device code. {_CURE} "
                "Much of the C++ library is in <cuda/std/...> for kernels."
            )
        return f"Give the folder of {missing[1]} in include_dirs=, or its text in headers=."
    if re.search(r"builtin_header\.h\(\d+\): error", log):
        return "A -D option can break NVRTC's own header. Macros in defines= cannot."
    return None
