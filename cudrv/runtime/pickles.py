"""Pickling device arrays, mirrored arrays, modules and kernels.

Each pickle is a call of `restore(version, kind, state, checksum)`. Stored pickles name that function, so it must stay
here. A state holds only builtin types, NumPy arrays and other such calls, so that cudrv's classes are free to change.
Format 3 has added the checksum, a program's variables and a bundle's types.
"""

import collections
import copyreg
import functools
import pickle
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from cudrv.arrays.device_array import DeviceArray
from cudrv.compiler.binaries.binary import FATBIN_MAGIC, Binary, from_state, to_state
from cudrv.compiler.request import CompileRequest, Wanted
from cudrv.copies.creation import to_device
from cudrv.copies.mirrored import Mirrored
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.kernel_family import KernelFamily
from cudrv.kernels.module import Module
from cudrv.kernels.program import LOADED, Program
from cudrv.kernels.variable_values import Change
from cudrv.kernels.variables import first_ambiguous, is_nvidias

VERSION, _OLDEST = 3, 2
_MOST_PROGRAMS = 32
_State = dict[str, Any]

# A worker gets the same kernel with each task, and loading it again would stall the device each time. Programs with
# variables are left out, since their copies must not share those.
_programs: collections.OrderedDict[bytes, Program] = collections.OrderedDict()


def restore(version: int, kind: str, state: _State, checksum: int | None = None) -> object:
    if isinstance(version, int) and version > VERSION:
        raise pickle.UnpicklingError(f"this {kind} was pickled in format {version}, which needs a newer cudrv")
    if not isinstance(version, int) or (version == VERSION) != (checksum is not None):
        raise pickle.UnpicklingError(f"this pickle of a {kind} is damaged")
    if version < _OLDEST:
        raise pickle.UnpicklingError(f"this {kind} was pickled in format {version}, which no release has written")
    if checksum is not None and checksum != _checksum((kind, state)):
        raise pickle.UnpicklingError(f"this pickle of a {kind} is damaged: its checksum is wrong")
    return _RESTORERS[kind](state)


def _checksum(value: object, crc: int = 0) -> int:
    """Return a CRC-32 of a state, which depends on its values and not on how pickle has stored them."""
    if isinstance(value, dict):
        value = list(value.items())
    elif isinstance(value, Program):
        # It has a checksum of its own.
        value = value.token
    elif isinstance(value, np.ndarray):
        # An array may arrive in another order of axes.
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return zlib.crc32(data.data, _checksum((value.shape, value.dtype.str, value.dtype.names), crc))
    if isinstance(value, list | tuple):
        return functools.reduce(lambda crc, item: _checksum(item, crc), value, zlib.crc32(b"%d[" % len(value), crc))
    if isinstance(value, str):
        value = b"'" + value.encode(errors="surrogatepass")
    encoded = value if isinstance(value, bytes) else repr(value).encode()
    return zlib.crc32(encoded, zlib.crc32(b"%d:" % len(encoded), crc))


def _restore_array(state: _State) -> DeviceArray:
    array = to_device(state["values"])
    return array._read_only() if state["readonly"] else array


def _program_state(program: Program) -> _State:
    request = program.request
    if request.link_inputs and program.is_loaded():
        _refuse_ambiguous(program)
    return {
        "token": program.token,
        "name": request.name,
        "source": request.source,
        "options": request.options,
        "headers": request.headers,
        "instances": request.instances,
        "pieces": request.link_inputs,
        "wanted": request.wanted and tuple(request.wanted),
        "arch": program.fixed_arch,
        "variables": {symbol: tuple(change) for symbol, change in program.variable_changes().items()},
        "binaries": {arch: to_state(binary) for arch, binary in program.binaries.copy().items()},
        # With no source, these cannot be compiled again.
        "types": program.described_types() if program.fixed_arch == LOADED else {},
    }


def _refuse_ambiguous(program: Program) -> None:
    changeable = [each for each in program.first.variables if not each.constant and not is_nvidias(each)]
    if variable := first_ambiguous(program.first, changeable):
        raise pickle.PicklingError(
            f"several sources of {program.request.name} have a static variable {variable.name}, whose values "
            "cannot be told apart with -G. Rename one, or pickle the module before you use it."
        )


def _restore_program(state: _State) -> Program:
    program = _programs.pop(state["token"], None)
    # The sender may have added instances since its last pickle.
    if program is None or program.request.instances != state["instances"]:
        fields = (state[field] for field in ("name", "source", "options", "headers", "instances", "pieces"))
        request = CompileRequest(*fields)._replace(wanted=state.get("wanted") and Wanted(*state["wanted"]))
        binaries = {arch: from_state(binary) for arch, binary in state["binaries"].items()}
        if "variables" not in state:
            binaries = {arch: _with_variables(binary) for arch, binary in binaries.items()}
        program = Program(request, state["arch"], binaries, state["token"])
        program.later.update({Wanted(name): typed for name, typed in state.get("types", {}).items()})
    if program.has_variables():
        program.starting_values = {symbol: Change(*fields) for symbol, fields in state.get("variables", {}).items()}
        return program
    program = _programs.setdefault(program.token, program)
    if len(_programs) > _MOST_PROGRAMS:
        _programs.popitem(last=False)
    return program


def _with_variables(binary: Binary) -> Binary:
    """Format 2 lists no variables for a compressed fatbin."""
    if not binary.image.startswith(FATBIN_MAGIC):
        return binary
    from cudrv.compiler.binaries import formats

    return binary._replace(variables=formats.contents(binary.image).variables)


def _restore_kernel(state: _State) -> object:
    # Overloads share a name, so look the kernel up by its symbol.
    return Module._of(state["program"]).kernel(state.get("symbol") or state["name"], state["signature"])


def _kernel_state(kernel: Kernel) -> _State:
    return {"program": kernel._program, "name": kernel.name, "symbol": kernel._symbol, "signature": kernel._declared}


_RESTORERS: dict[str, Callable[[_State], object]] = {
    "array": _restore_array,
    "mirror": lambda state: Mirrored(state["values"]),
    "program": _restore_program,
    "module": lambda state: Module._of(state["program"]),
    "kernel": _restore_kernel,
}


def _register(cls: type, kind: str, state_of: Callable[[Any], _State]) -> None:
    def reduce(given: Any) -> Any:
        state = state_of(given)
        return restore, (VERSION, kind, state, _checksum((kind, state)))

    copyreg.pickle(cls, reduce)


def register() -> None:
    """Tell `pickle` how to store cudrv's classes."""
    _register(DeviceArray, "array", lambda array: {"values": array.to_host(), "readonly": array.readonly})
    _register(Mirrored, "mirror", lambda mirror: {"values": mirror.host()})
    _register(Program, "program", _program_state)
    _register(Module, "module", lambda module: {"program": module._program})
    _register(Kernel, "kernel", _kernel_state)
    _register(
        KernelFamily, "kernel", lambda family: {"program": family._program, "name": family.name, "signature": None}
    )
