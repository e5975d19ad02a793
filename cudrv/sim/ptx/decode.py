"""Turns a function's statements into basic blocks."""

from functools import lru_cache

from cudrv.sim.ptx import ops  # noqa: F401 (registers the decoders)
from cudrv.sim.ptx.code import Block, Branch, Code, Return, Transfer
from cudrv.sim.ptx.operands import DECODERS, FLOAT_DECODERS, Site
from cudrv.sim.ptx.syntax import Function, Instruction, Label, Program, Register
from cudrv.sim.ptx.types import PRED, TYPES


@lru_cache(maxsize=1024)
def decode(program: Program, function: Function) -> Code:
    builder = _Builder(program, function)
    for statement in function.body.statements:
        if isinstance(statement, Label):
            builder.place(statement)
        else:
            builder.add(statement)
    builder.code.blocks[-1].transfer = Return(ends_thread=function.is_kernel)
    return builder.code


class _Builder:
    def __init__(self, program: Program, function: Function) -> None:
        self.program = program
        self.code = Code(function, [Block()], {})
        self.written: set[Register] = set()

    def place(self, label: Label) -> None:
        if self.code.blocks[-1].steps:
            self._end_block(None)
        self.code.labels[label] = len(self.code.blocks) - 1

    def add(self, instruction: Instruction) -> None:
        site = Site(instruction, self.program, self.code.function, self.written)
        guard = instruction.guard
        if guard is None or site.name == "bra":
            self._decode(site)
            return
        # A guarded instruction is one that the other threads branch around.
        after = Label()
        self._end_block(Branch(after, site.reader(guard[1:] if guard[0] == "!" else f"!{guard}", PRED)))
        self._decode(site)
        self.place(after)

    def _decode(self, site: Site) -> None:
        on_floats = any(modifier in TYPES and TYPES[modifier].is_float for modifier in site.modifiers)
        decoder = (FLOAT_DECODERS.get(site.name) if on_floats else None) or DECODERS.get(site.name)
        if decoder is None:
            raise site.refuse()
        action = decoder(site)
        if site.modifiers:
            raise site.refuse()
        if isinstance(action, Transfer):
            self._end_block(action)
        elif action is not None:
            self.code.blocks[-1].steps.append(action)
            self.written.update(site.writes)

    def _end_block(self, transfer: Transfer | None) -> None:
        self.code.blocks[-1].transfer = transfer
        self.code.blocks.append(Block())
        self.written.clear()
