"""The functions that the driver provides to kernels: printf, the failure of an assert, and a graph's conditions."""

import contextlib
import ctypes
import os
import re
from collections.abc import Callable

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.memory import round_up
from cudrv.sim.ptx import spaces
from cudrv.sim.ptx.syntax import Variable
from cudrv.sim.ptx.threads import Group
from cudrv.sim.status import Status

_CONVERSION = re.compile(rb"%([-+ #0]*(?:\*|\d*)(?:\.(?:\*|\d*))?)(hh|h|ll|l|z|j|t)?([diuoxXcpsfFeEgGaA%])")

_libc = ctypes.PyDLL(None)


class _ThreadView:
    """Memory as one thread of a group sees it."""

    def __init__(self, group: Group, position: int) -> None:
        self._alone = Group(group.frame, group.lanes[position : position + 1], group.index)

    def _bytes(self, variable: Variable) -> Array:
        start = self._alone.frame.local_base + variable.offset
        return self._alone.batch.local[self._alone.lanes[0], start : start + variable.size]

    def argument(self, variable: Variable) -> int:
        return int.from_bytes(self._bytes(variable).tobytes(), "little")

    def give(self, variable: Variable, value: int) -> None:
        self._bytes(variable)[:] = list(value.to_bytes(variable.size, "little", signed=True))

    def read(self, address: int, size: int) -> bytes:
        addresses = np.array([address], np.uint64).view(np.int64)
        return spaces.load(self._alone, "generic", addresses, size, 1)[0].tobytes()

    def text(self, address: int) -> bytes:
        text = b""
        while (byte := self.read(address + len(text), 1)) != b"\0":
            text += byte
        return text


def _format(thread: _ThreadView, template: bytes, cursor: int) -> tuple[bytes, int]:
    """The text, and the number of arguments that it took. Each conversion is left to the C library, as on a GPU."""
    count = 0

    def take(size: int) -> bytes:
        nonlocal cursor, count
        cursor, count = round_up(cursor, size) + size, count + 1
        return thread.read(cursor - size, size)

    def convert(match: re.Match[bytes]) -> bytes:
        options, length, letter = match[1], match[2] or b"", match[3]
        if letter == b"%":
            return letter
        while b"*" in options:
            options = options.replace(b"*", b"%d" % int.from_bytes(take(4), "little", signed=True), 1)
        value: object
        if letter in b"fFeEgGaA":
            value = ctypes.c_double.from_buffer_copy(take(8))
        elif letter == b"s":
            address = int.from_bytes(take(8), "little")
            value = thread.text(address) if address else b"(null)"
        elif letter == b"p" or length not in (b"", b"h", b"hh"):
            value = ctypes.c_int64.from_buffer_copy(take(8))
        else:
            value = ctypes.c_int32.from_buffer_copy(take(4))
        conversion = b"%" + options + (b"" if letter in b"sc" else length) + letter
        text = ctypes.create_string_buffer(_libc.snprintf(None, ctypes.c_size_t(0), conversion, value) + 1)
        _libc.snprintf(text, ctypes.c_size_t(len(text)), conversion, value)
        return text.raw[:-1]

    return _CONVERSION.sub(convert, template), count


def _printf(group: Group, arguments: list[Variable], results: list[Variable]) -> None:
    templates: dict[int, bytes] = {}
    for position in range(len(group.lanes)):
        thread = _ThreadView(group, position)
        address, values = map(thread.argument, arguments)
        if address not in templates:
            templates[address] = thread.text(address)
        text, count = _format(thread, templates[address], values)
        with contextlib.suppress(OSError):
            os.write(1, text)
        for result in results:
            thread.give(result, count)


def _fail_assertion(group: Group, arguments: list[Variable], results: list[Variable]) -> None:
    thread = _ThreadView(group, 0)
    condition, file, line, function = map(thread.argument, arguments[:4])
    where = b"`%s` at %s:%d, in %s" % (thread.text(condition), thread.text(file), line, thread.text(function))
    raise group.batch.fault(Status.ASSERT, group.lanes[0], f"fails the assertion {where.decode(errors='replace')}")


def _set_condition(group: Group, arguments: list[Variable], results: list[Variable]) -> None:
    handle, value = map(_ThreadView(group, 0).argument, arguments)
    condition = group.batch.launch.handles.get(handle)
    if condition is None or not hasattr(condition, "set"):
        raise group.batch.fault(Status.ILLEGAL_ADDRESS, group.lanes[0], f"sets {handle:#x}, which is no condition")
    condition.set(value)


SYSTEM_CALLS: dict[str, Callable[[Group, list[Variable], list[Variable]], None]] = {
    "vprintf": _printf,
    "__assertfail": _fail_assertion,
    "cudaGraphSetConditional": _set_condition,
}
