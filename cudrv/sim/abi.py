"""Declaring served C functions, and reading and writing through their pointers."""

import ctypes
import inspect
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.status import CallError, Status, require

# Each argument arrives in a 64-bit word, whose upper half is garbage for a 32-bit type.
Int = Annotated[int, "i4x"]
UInt = Annotated[int, "I4x"]
Long = Annotated[int, "q"]
Size = Annotated[int, "Q"]
Pointer = Annotated[int, "Q"]

_ALL_MEMORY = ctypes.c_char * (1 << 46)

Handler = TypeVar("Handler", bound=Callable[..., None])


@dataclass(frozen=True)
class Entry:
    name: str
    since: int
    handler: Callable[..., None]
    arguments: struct.Struct
    needs_init: bool


ENTRIES: dict[str, list[Entry]] = {}


def serves(*names: str, since: int = 0, needs_init: bool = True) -> Callable[[Handler], Handler]:
    """Serve C functions with a handler that takes the calling Thread and then their arguments.

    `since` is the CUDA version from which cuGetProcAddress gives this signature.
    """

    def register(handler: Handler) -> Handler:
        parameters = list(inspect.signature(handler, eval_str=True).parameters.values())[1:]
        arguments = struct.Struct("<" + "".join(parameter.annotation.__metadata__[0] for parameter in parameters))
        for name in names:
            ENTRIES.setdefault(name, []).append(Entry(name, since, handler, arguments, needs_init))
        return handler

    return register


def load(layout: str, address: int) -> tuple[Any, ...]:
    """Read C values, laid out as in the struct module."""
    require(address)
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def store(layout: str, address: int, *values: float | bytes) -> None:
    require(address)
    packed = struct.pack(layout, *values)
    ctypes.memmove(address, packed, len(packed))


def store_if_wanted(layout: str, address: int, value: int) -> None:
    if address:
        store(layout, address, value)


def load_text(address: int) -> str:
    require(address)
    return ctypes.string_at(address).decode("latin-1")


def enum_name(enumeration: Any, value: int) -> str:
    """The name of a value of one of the driver's enumerations."""
    try:
        return str(enumeration(value).name)
    except ValueError:
        raise CallError(Status.INVALID_VALUE) from None


def host_bytes(address: int, nbytes: int) -> Array:
    """The caller's own memory, not copied."""
    require(address)
    # An array type of each length would stay in ctypes' cache, so one huge type serves for all.
    return np.frombuffer(memoryview(_ALL_MEMORY.from_address(address)), np.uint8, nbytes)
