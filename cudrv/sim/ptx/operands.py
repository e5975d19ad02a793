"""One instruction as an opcode's decoder sees it: modifiers to take, and operands to turn into readers and writers."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ptx.code import Reader, Step, Transfer, Writer
from cudrv.sim.ptx.spaces import WINDOWS
from cudrv.sim.ptx.special import SPECIAL_REGISTERS
from cudrv.sim.ptx.syntax import NAME, Function, Instruction, Label, Program, Register, Variable, split_operands
from cudrv.sim.ptx.threads import Group
from cudrv.sim.ptx.types import PRED, S64, TYPES, Type, constant, integer, literal
from cudrv.sim.status import NotModelledError

T = TypeVar("T")

_WITH_OFFSET = re.compile(rf"({NAME})(?:\+?(-?\d\w*)|\[(\d+)\])?")


class Site:
    """A modifier that the decoder leaves untaken makes the instruction unsupported, so none is ignored by accident."""

    def __init__(self, instruction: Instruction, program: Program, function: Function, written: set[Register]) -> None:
        self.instruction, self.program, self.function = instruction, program, function
        self.name, *self.modifiers = instruction.opcode.split(".")
        self.operands = instruction.operands
        self.writes: list[Register] = []
        self._written = written

    def refuse(self, what: str = "") -> NotModelledError:
        return NotModelledError(f"{what}{what and ' in '}`{self.instruction.opcode}`, which {self.function.name} uses")

    def take(self, *choices: str) -> str | None:
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def need(self, *choices: str) -> str:
        modifier = self.take(*choices)
        if modifier is None:
            raise self.refuse()
        return modifier

    def take_type(self, *choices: str) -> Type:
        """Take the first type that the instruction names."""
        return TYPES[self.need(*(choices or TYPES))]

    def named(self, name: str, kind: type[T]) -> T:
        found = self.instruction.scope.find(name)
        if not isinstance(found, kind):
            raise self.refuse(f"the operand {name}")
        return found

    def label(self, name: str) -> Label:
        return self.named(name, Label)

    def pure(self, function: Callable[..., Array], result: Type, *sources: Type) -> Step:
        """The step `d = function(a, b, ...)`."""
        if len(self.operands) != len(sources) + 1:
            raise self.refuse(f"{len(self.operands)} operands")
        readers = [self.reader(text, kind) for text, kind in zip(self.operands[1:], sources, strict=True)]
        write = self.writer(self.operands[0], result)
        if len(readers) == 2:
            a, b = readers
            return lambda group: write(group, function(a(group), b(group)))
        return lambda group: write(group, function(*[read(group) for read in readers]))

    def reader(self, text: str, kind: Type) -> Reader:
        if text.startswith("!"):
            positive = self.reader(text[1:], PRED)
            return lambda group: ~positive(group)
        found = self.instruction.scope.find(text)
        if isinstance(found, Register):
            return self.register_reader(found, kind)
        if (value := literal(text, kind)) is not None:
            return lambda group: value
        if special := SPECIAL_REGISTERS.get(text):
            return lambda group: _as_type(special(group), kind)
        address = self._symbol(text)
        return lambda group: constant(address(group), kind)

    def register_reader(self, register: Register, kind: Type) -> Reader:
        if register not in self._written:
            register.kept = True
        dtype = kind.dtype
        if register.type.size == kind.size:
            return lambda group: group[register].view(dtype)
        if register.type.size < kind.size:
            raise self.refuse("a register narrower than its instruction")
        held, narrow = register.type.unsigned.dtype, kind.unsigned.dtype
        return lambda group: group[register].view(held).astype(narrow).view(dtype)

    def writer(self, text: str, kind: Type) -> Writer:
        if text == "_":
            return lambda group, value: None
        return self.register_writer(self.named(text, Register), kind)

    def register_writer(self, register: Register, kind: Type) -> Writer:
        self.writes.append(register)
        dtype = kind.dtype
        if register.type.size == kind.size:
            return lambda group, value: group.__setitem__(register, value.astype(dtype, copy=False))
        if register.type.size < kind.size:
            raise self.refuse("a register narrower than its instruction")
        bits, held = dtype if kind.signed else kind.unsigned.dtype, register.type.unsigned.dtype
        return lambda group, value: group.__setitem__(register, value.astype(dtype, copy=False).view(bits).astype(held))

    def variable(self, text: str) -> tuple[Variable | None, int]:
        """The variable and the offset in an operand such as `[name+8]`."""
        match = _WITH_OFFSET.fullmatch(text.removeprefix("[").removesuffix("]") if text[0] == "[" else text)
        found = match and self.instruction.scope.find(match[1])
        if not match or not isinstance(found, Variable):
            return None, 0
        return found, (integer(match[2] or "0") or 0) + int(match[3] or 0) * found.type.size

    def address(self, text: str) -> Reader:
        """The address in `[base+offset]`, as signed 64-bit integers."""
        match = _WITH_OFFSET.fullmatch(text[1:-1])
        base = match and self.instruction.scope.find(match[1])
        if not match or not isinstance(base, Register):
            return self.reader(text[1:-1], S64)
        kind = S64 if base.type.size == 8 else base.type.unsigned
        read, offset = self.register_reader(base, kind), constant(integer(match[2] or "0") or 0, kind)
        if kind is S64 and not offset[0]:
            return read
        return lambda group: (read(group) + offset).astype(np.int64, copy=False)

    def _symbol(self, text: str) -> Callable[[Group], int]:
        variable, offset = self.variable(text)
        target = variable or self.program.functions.get(text)
        if target is None or (isinstance(target, Variable) and target.external and target.space != "shared"):
            raise self.refuse(f"the operand {text}")
        if variable is not None and variable.space == "kernel":
            return lambda group: WINDOWS["kernel"] + variable.offset + offset
        if variable is not None and variable.space in ("local", "param"):
            return lambda group: group.frame.local_base + variable.offset + offset
        return lambda group: group.batch.launch.addresses[target] + offset


def _as_type(value: Array | int, kind: Type) -> Array:
    return constant(value, kind) if isinstance(value, int) else value.astype(kind.dtype)


def parts(operand: str) -> list[str]:
    """The elements of `{a, b}` or `(a, b)`; any other operand alone."""
    return split_operands(operand[1:-1]) if operand[0] in "{(" else [operand]


Decoder = Callable[[Site], Step | Transfer | None]
"""Gives None for an instruction that has no effect here."""

DECODERS: dict[str, Decoder] = {}
FLOAT_DECODERS: dict[str, Decoder] = {}


def decodes(*names: str, floats: bool = False) -> Callable[[Decoder], Decoder]:
    """Register the decoder of some opcodes. With `floats`, it takes only their floating-point forms."""

    def register(decoder: Decoder) -> Decoder:
        (FLOAT_DECODERS if floats else DECODERS).update(dict.fromkeys(names, decoder))
        return decoder

    return register
