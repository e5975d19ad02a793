"""Building and running C and C++ programs, and calling cudrv's table as C code does."""

import ctypes
import subprocess
import sys
import sysconfig
from ctypes import POINTER, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest

import cudrv
from cudrv import sim
from cudrv.bindings import libraries
from cudrv.compiler import toolchain
from support import python

STRICT = ["-O2", "-Wall", "-Werror"]
PYTHON_HEADERS = Path(sysconfig.get_path("include"))


def build(*arguments, output, cpp=False):
    command = ["c++" if cpp else "cc", *STRICT, *map(str, arguments), "-o", str(output)]
    result = subprocess.run(command, capture_output=True, text=True)
    # Ubuntu's archive of Python 3.12 comes without HACL*, which its hashes call.
    if "-no-pie" in command and ("cannot find -l" in result.stderr or "python_hashlib_Hacl" in result.stderr):
        pytest.skip(f"the static libpython needs a library that is missing: {result.stderr}")
    assert result.returncode == 0, result.stderr
    return output


def with_table():
    """The options for code that includes Python.h and cudrv.h."""
    if not (PYTHON_HEADERS / "Python.h").exists():
        pytest.skip("Python's headers are not installed")
    return ["-isystem", PYTHON_HEADERS, f"-I{cudrv.get_include()}"]


def with_cuda_headers():
    found = [folder for folder in toolchain.loaded().header_folders if Path(folder, "cuda.h").exists()]
    return ["-isystem", found[0]] if found else pytest.skip("cuda.h is not installed")


def with_driver(folder):
    """The options that link with -lcuda. A machine that has only the driver has no libcuda.so."""
    if sim.installed():
        python("-m", "cudrv.sim", "--stub", folder, gpu=False)
    elif not (folder / "libcuda.so").exists():
        cudrv.device_count()
        (folder / "libcuda.so").symlink_to(libraries.loaded_path("libcuda.so.1"))
    return [*with_cuda_headers(), f"-L{folder}", "-lcuda"]


def with_libpython(static=False):
    """The options that embed this Python, by its shared library if it has one."""
    setting = sysconfig.get_config_var
    others = f"{setting('LIBS')} {setting('SYSLIBS')} -pthread".split()
    folders = [Path(setting("LIBDIR")), Path(setting("LIBDIR"), setting("MULTIARCH") or ""), Path(setting("LIBPL"))]
    for name in [] if static else [f"libpython{setting('LDVERSION')}.so{suffix}" for suffix in (".1.0", "")]:
        if found := [folder for folder in folders if (folder / name).exists()]:
            return [found[0] / name, f"-Wl,-rpath,{found[0]}", *others]
    archive = Path(setting("LIBPL"), setting("LIBRARY"))
    if not archive.exists():
        pytest.skip("this Python has no libpython")
    # Extension modules find Python's symbols in the program. Debian's archive has modules built in, and no PIC.
    modules = [word for word in (setting("LOCALMODLIBS") or "").split() if word.startswith(("-l", "-L"))]
    return ["-no-pie", "-Wl,-export-dynamic,--whole-archive", archive, "-Wl,--no-whole-archive", *modules, *others]


def run(program, *arguments, check=True):
    """Run a native program with the GPU or the simulator, as this process has."""
    if sim.installed():
        return python("--exec", program, *arguments, check=check)
    result = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=200)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def needs_python_for_the_simulator():
    if sim.installed() and not sysconfig.get_config_var("Py_ENABLE_SHARED"):
        pytest.skip(f"the simulator needs a shared libpython in a program that has none, and {sys.executable} lacks it")


OK, INVALID, OUT_OF_MEMORY, COMPILE_FAILED, DRIVER_FAILED, CAPTURE_FAILED, UNAVAILABLE, TIMED_OUT = range(8)
FAILED = 10


def struct(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


Tensor = struct(
    data=c_void_p,
    device_type=c_int32,
    device_id=c_int32,
    ndim=c_int32,
    code=ctypes.c_uint8,
    bits=ctypes.c_uint8,
    lanes=ctypes.c_uint16,
    shape=POINTER(c_int64),
    strides=POINTER(c_int64),
    byte_offset=c_uint64,
)
Argument = struct(kind=c_int32, size=c_size_t, value=c_uint64)
Uses = struct(reads=POINTER(Tensor), read_count=c_size_t, writes=POINTER(Tensor), write_count=c_size_t)
Options = struct(
    axes=c_int32,
    **dict.fromkeys(["threads", "grid", "block", "cluster"], c_int64 * 3),
    shared=c_size_t,
    cooperative=c_int32,
    uses=POINTER(Uses),
)
Lease = struct(handle=c_uint64, context=c_void_p, stream=c_void_p, device=c_int32)
View = struct(handle=c_uint64, tensor=Tensor, readonly=c_int32)

# The table as first released, whose order and types must never change.
_FUNCTIONS = {
    "allocate": (c_size_t, c_void_p, POINTER(c_void_p)),
    "deallocate": (c_void_p, c_void_p),
    "keep_stream": (c_void_p,),
    "drop_stream": (c_void_p,),
    "synchronize": (c_void_p,),
    "lease": (c_int, c_double, POINTER(Lease)),
    "begin_access": (c_void_p, POINTER(Uses), POINTER(c_uint64)),
    "compile": (c_char_p, c_char_p, POINTER(c_char_p), c_size_t, POINTER(c_uint64)),
    "load": (c_char_p, c_size_t, POINTER(c_uint64)),
    "load_file": (c_char_p, POINTER(c_uint64)),
    "kernel": (c_uint64, c_char_p, c_char_p, POINTER(c_uint64)),
    "launch": (c_uint64, POINTER(Options), POINTER(Argument), c_size_t, c_void_p),
    "fft": (c_int, POINTER(Tensor), POINTER(Tensor), POINTER(c_int), c_size_t, c_char_p, c_void_p),
    "from_python": (c_void_p, POINTER(c_uint64)),
    "view": (c_void_p, POINTER(View)),
    "release": (c_uint64,),
    "close_context": (c_void_p,),
}
Table = struct(
    size=c_size_t,
    last_error=ctypes.CFUNCTYPE(c_char_p),
    **{name: ctypes.CFUNCTYPE(c_int, *parameters) for name, parameters in _FUNCTIONS.items()},
)


def table():
    """ctypes calls its functions without the GIL."""
    from cudrv import native

    address_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    return Table.from_address(address_of(native.table, b"cudrv.native.table"))


def tensor(ptr, shape, dtype, strides=None, *, device=(2, 0), byte_offset=0):
    shape, dtype = np.atleast_1d(shape).tolist(), np.dtype(dtype)
    extents, steps = (each and (c_int64 * len(each))(*each) for each in (shape, strides))
    code = {"i": 0, "u": 1, "f": 2, "c": 5}[dtype.kind]
    return Tensor(ptr, *device, len(shape), code, 8 * dtype.itemsize, 1, extents, steps, byte_offset)


def tensor_of(array):
    return tensor(array.ptr, array.shape, array.dtype, [stride // array.itemsize for stride in array.strides])


def uses(reads=(), writes=()):
    return Uses((Tensor * len(reads))(*reads), len(reads), (Tensor * len(writes))(*writes), len(writes))


def argument(value):
    """`cudrv_int`, `cudrv_real`, `cudrv_array` or `cudrv_bytes`, by the value's type. The caller keeps that alive."""
    if isinstance(value, Argument):
        return value
    if isinstance(value, int):
        return Argument(1, 0, value)
    if isinstance(value, float):
        return Argument(3, 0, np.float64(value).view("u8"))
    if isinstance(value, Tensor):
        return Argument(4, 0, ctypes.addressof(value))
    return Argument(7, len(value), ctypes.cast(value, c_void_p).value)
