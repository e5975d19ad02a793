"""The macros that a source has under nvcc on Linux and that NVRTC lacks.

They decide the user's `#if`s. NVRTC is not given them up front: NVIDIA's headers would take them for a host compiler.
"""

import os
import re
from collections.abc import Sequence

from cudrv.compiler import options

_FLAGS = """
    __NVCC__ __linux__ __linux linux __gnu_linux__ __unix__ __unix unix __ELF__ _LP64 _GNU_SOURCE __EXCEPTIONS
    __GXX_EXPERIMENTAL_CXX0X__ __GXX_RTTI __CUDACC_RELAXED_CONSTEXPR__ _MATH_H _STDLIB_H _STRING_H _TIME_H _STDIO_H
    __CUDA_RUNTIME_H__ __CUDA_RUNTIME_API_H__ __DRIVER_TYPES_H__ __VECTOR_TYPES_H__
"""
_X86_FLAGS = "__x86_64 __amd64__ __MMX__ __SSE__ __SSE2__"
_VALUES = """
    __GNUC__=12 __GNUG__=12 __GNUC_MINOR__=0 __GNUC_PATCHLEVEL__=0 __GLIBC__=2 __GLIBC_MINOR__=36 __CHAR_BIT__=8
    __SIZEOF_INT__=4 __SIZEOF_LONG__=8 __SIZEOF_LONG_LONG__=8 __SIZEOF_POINTER__=8 __SIZEOF_SIZE_T__=8
    __SIZEOF_INT128__=16 __WORDSIZE=64 __INT_MAX__=0x7fffffff __LONG_MAX__=0x7fffffffffffffffL
    __ORDER_LITTLE_ENDIAN__=1234 __ORDER_BIG_ENDIAN__=4321 __BYTE_ORDER__=1234 __LITTLE_ENDIAN=1234 __BIG_ENDIAN=4321
    __BYTE_ORDER=1234 LITTLE_ENDIAN=1234 BIG_ENDIAN=4321 BYTE_ORDER=1234 BUFSIZ=8192 EOF=(-1) PATH_MAX=4096
    CLOCKS_PER_SEC=1000000L __GLIBCXX__=20220819 __BIGGEST_ALIGNMENT__=16 __extension__=
"""
UNDEFINED = ("__USE_FAST_MATH__",)
"""NVRTC defines these, and nvcc does not."""
BYTE_ORDER = "".join(
    f"#ifndef {name}\n#define {name} {value}\n#endif\n"
    for name, value in re.findall(r"(__\w*ORDER\w*__)=(\d+)", _VALUES)
)
"""The definitions of GCC's macros for the byte order."""
OF_HEADERS = {
    "sys/param.h": ("MIN(a, b) (((a) < (b)) ? (a) : (b))", "MAX(a, b) (((a) > (b)) ? (a) : (b))"),
    **dict.fromkeys(
        ("asm/byteorder.h", "linux/byteorder/little_endian.h", "linux/ip.h", "linux/ipv6.h", "linux/tcp.h"),
        ("__LITTLE_ENDIAN_BITFIELD",),
    ),
}
"""The macros of system headers that kernels use."""


def macros(given: Sequence[str] = ()) -> dict[str, str]:
    machine = os.uname().machine
    flags = [*_FLAGS.split(), f"__{machine}__", *_X86_FLAGS.split() * (machine == "x86_64")]
    values = dict(item.split("=") for item in _VALUES.split())
    if f"-D{options.CHOOSES_CPU}" in given:
        del values["__BIGGEST_ALIGNMENT__"]
    return {**dict.fromkeys(flags, "1"), **values, "__has_attribute(name)": "1"}


def host_names() -> set[str]:
    """Return the names that may give an `#if` another answer in a source that is compiled as it is written."""
    return {"__has_attribute", "__has_cpp_attribute", *macros()} - set(BYTE_ORDER.split())
