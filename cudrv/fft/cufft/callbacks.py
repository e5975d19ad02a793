"""Device functions that cuFFT calls for each element that it loads or stores."""

import ctypes
import dataclasses
import functools
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from cudrv.arrays.device_array import DeviceArray
from cudrv.compiler import target, toolchain
from cudrv.compiler.bundled import bundled_source
from cudrv.compiler.cached import compile_cached
from cudrv.compiler.request import CompileRequest, Wanted
from cudrv.compiler.source import encoding
from cudrv.compiler.source.defines import define_lines
from cudrv.compiler.types.ctype import CType
from cudrv.copies.creation import to_device
from cudrv.copies.mirrored import Mirrored
from cudrv.copies.strided import WIDEST
from cudrv.devices.device import Device
from cudrv.fft.cufft.plans import CompiledCallback
from cudrv.fft.dtypes import DType, c_type
from cudrv.interop._foreign_array import is_foreign
from cudrv.interop.imports import asarray, import_array
from cudrv.kernels.parameters import check_array
from cudrv.streams.context import Context

_FILE = "callback.cu"
_MOST_DECLARED = 3
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*([<"][^>"\n]+[>"])', re.MULTILINE)


class Callback:
    """A `__device__` function for the `load=` or `store=` of a plan.

    Args:
        source: CUDA C++ source that defines the function.
        name: The function's C++ name.
        data: What the function gets as its `callerInfo`: a contiguous device array, a host array that is uploaded now,
            a `ctypes.c_void_p`, or None. An array is checked against that parameter's type when a plan is made.
            Executions count as writes of it, unless it is read-only or the pointer is `const`.
        reads: Up to three device arrays that the function reads by addresses inside `data`, for cudrv to order.
        writes: The same, for arrays that it writes.

    Raises:
        TypeError: `data` is a mirrored array or a plain integer.
        ValueError: `name` is not a C++ name, `data` is not C-contiguous, or there are too many arrays.
    """

    def __init__(
        self,
        source: str | bytes,
        name: str,
        data: DeviceArray | ArrayLike | ctypes.c_void_p | None = None,
        *,
        reads: Iterable[object] | None = None,
        writes: Iterable[object] | None = None,
    ) -> None:
        self._files = with_headers(encoding.as_bytes(source, _FILE))
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_:][\w:<>, ()*+-]*", name, re.ASCII):
            raise ValueError(f"name must be the C++ name of a function in the source, got {name!r}")
        if isinstance(data, Mirrored | int | dict):
            raise TypeError(
                f"a callback's data cannot be {type(data).__name__}; give an array, or an address as ctypes.c_void_p"
            )
        self.source = source
        """The source, as it was given."""
        self.name = name
        """The function's C++ name."""
        if is_foreign(data) and isinstance(import_array(data), DeviceArray):
            data = asarray(data)
        self.data = data if data is None or isinstance(data, DeviceArray | ctypes.c_void_p) else to_device(data)
        """What the function gets as its `callerInfo`."""
        if isinstance(self.data, DeviceArray) and not self.data.contiguous:
            raise ValueError("a callback's data must be C-contiguous, since the callback sees only its address")
        self._allows_addresses = reads is not None or writes is not None
        self._reached = (*(array._read_only() for array in _declared(reads)), *_declared(writes))

    def _compile(self, context: Context, dtype: DType, stores: bool, private: bool) -> CompiledCallback:
        compiled, data = compile_callback(self._files, self.name, context.device, dtype, stores, private), self.data
        arrays = self._reached
        if isinstance(data, DeviceArray):
            pointer = _info_type(self._files, self.name, context.device, dtype, stores)
            check_array(pointer, data, f"the data of {self.name}", allows_addresses=self._allows_addresses)
            arrays = (data._read_only() if pointer.const else data, *arrays)
        if elsewhere := next((array.context for array in arrays if array.context is not context), None):
            raise ValueError(
                f"the data of {self.name} is on {elsewhere._description}, the plan on {context._description}"
            )
        address = data.ptr if isinstance(data, DeviceArray) else (data and data.value) or 0
        uses = tuple((array._accesses, array.readonly) for array in arrays)
        return dataclasses.replace(compiled, address=address, arrays=arrays, uses=uses)

    def __repr__(self) -> str:
        return f"<cudrv.fft.Callback {self.name}>"


def _declared(given: Any) -> list[DeviceArray]:
    arrays = [given] if isinstance(given, DeviceArray | Mirrored) or is_foreign(given) else list(given or ())
    if len(arrays) > _MOST_DECLARED or any(isinstance(array, Mirrored) for array in arrays):
        raise ValueError(
            f"a callback's reads and writes each take up to {_MOST_DECLARED} device arrays, and no Mirrored"
        )
    return [asarray(array) for array in arrays]


class Files(NamedTuple):
    """A callback's source with the user's headers, as they were when it was read."""

    source: bytes
    headers: tuple[tuple[str, bytes], ...] = ()
    token: object = None
    """A unique object if NVRTC may read files that are not in `headers`, so that the compiled code is not reused."""


def with_headers(source: bytes) -> Files:
    from cudrv.compiler.source.includes import gather

    request, cacheable, _ = gather(CompileRequest(_FILE, source, (), {}), toolchain.expected().header_folders)
    return Files(request.source, tuple(request.headers.items()), None if cacheable else object())


def compile_callback(
    files: Files, name: str, device: Device, dtype: DType, stores: bool, private: bool = False
) -> CompiledCallback:
    """Compile a callback to LTO-IR. With `private`, its names cannot clash with those of the plan's other callback."""
    arch = target.for_capability(*device.compute_capability)
    files = files._replace(source=_in_unnamed_namespace(files.source)) if private else files
    code = _compiled(files, name, c_type(dtype, WIDEST), stores, arch)
    return CompiledCallback(code, "cudrv_store" if stores else "cudrv_load", dtype.name, stores)


@functools.lru_cache(64)
def _compiled(files: Files, name: str, value: str, stores: bool, arch: str) -> bytes:
    from cudrv.compiler.build import build_lto_ir

    return build_lto_ir(_request(files, name, value, stores), arch)


@functools.lru_cache(64)
def _info_type(files: Files, name: str, device: Device, dtype: DType, stores: bool) -> CType:
    """Return the type of a callback's `callerInfo`."""
    request = _request(files, name, c_type(dtype, WIDEST), stores)
    # PTX is made sooner than machine code.
    arch = target.for_capability(*device.compute_capability).replace("sm_", "compute_")
    wanted = Wanted("__cudrv_pointer_to<cudrv_callback::CallerInfo>")
    (entry,) = compile_cached(request._replace(wanted=wanted), arch).binary.entries
    return (entry.parameters or ())[0]


def _request(files: Files, name: str, value: str, stores: bool) -> CompileRequest:
    macros = define_lines({"CUDRV_CALLBACK": name, "CUDRV_VALUE": value, "CUDRV_STORES": stores})
    headers = {**dict(files.headers), "fft_callback.cuh": macros + bundled_source("fft_callback.cuh")}
    whole = files.source + b'\n#include "fft_callback.cuh"\n'
    return CompileRequest(_FILE, whole, ("--pre-include=__cudrv/cufft_types.h",), headers)


def _in_unnamed_namespace(source: bytes) -> bytes:
    """Wrap `source` in an unnamed namespace.

    Its headers are included beforehand, so that their include guards keep them out of the namespace.
    """
    includes = (b"#if __has_include(%s)\n#include %s\n#endif\n" % (name, name) for name in _INCLUDE.findall(source))
    body = re.sub(rb'extern\s*"C"\s*(?=__device__)', lambda match: b"\n" * match[0].count(b"\n"), source)
    return b"".join([*includes, b"namespace {\n#line 1\n", body, b"\n}"])
