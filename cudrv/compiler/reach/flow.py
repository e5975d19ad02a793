"""A kernel's basic blocks, in an order that puts each after those that lead to it, and its loops."""

import dataclasses
from collections.abc import Collection, Iterable

from cudrv.compiler.binaries.statements import CLOSE, LABEL, NAME, OPEN, Statement, UnreadableError

UNKNOWN_GUARD = "?"


@dataclasses.dataclass(eq=False, slots=True)
class Block:
    instructions: list[Statement] = dataclasses.field(default_factory=list)
    guard: str = ""
    """The predicate that chooses the first of two successors, or `UNKNOWN_GUARD`."""
    successors: list["Block"] = dataclasses.field(default_factory=list)
    predecessors: list["Block"] = dataclasses.field(default_factory=list)
    rank: int = -1
    """Its place in the order. Only an edge that closes a loop leads to a lower rank, or the same."""
    loop: set["Block"] = dataclasses.field(default_factory=set)
    """For a loop's first block, all its blocks."""


def callee(call: Statement) -> str:
    return next((operand for operand in call.operands if not operand.startswith("(")), "")


def ordered_blocks(statements: Iterable[Statement], returning: Collection[str]) -> list[Block]:
    """Return the blocks that can be reached. `returning` has the functions that never end their thread."""
    order = _in_order(_linked(statements, returning))
    for block in order:
        for target in block.successors:
            target.predecessors.append(block)
    for header in order:
        waiting = [block for block in header.predecessors if block.rank >= header.rank]
        header.loop = {header} if waiting else set()
        while waiting:
            if (block := waiting.pop()).rank < header.rank:
                raise UnreadableError("a loop with two ways in")
            if block not in header.loop:
                header.loop.add(block)
                waiting += block.predecessors
    return order


def _linked(statements: Iterable[Statement], returning: Collection[str]) -> Block:
    """Return the first block. Every way to end the thread leads to one empty block."""
    end, block = Block(), Block()
    first = Block(successors=[block])
    # Inline assembly has labels and registers in scopes of its own.
    scopes: list[dict[str, Block]] = [{}]
    declared: list[set[str]] = [set()]
    jumps: list[tuple[Block, str, list[dict[str, Block]]]] = []
    for statement in statements:
        name = statement.opcode.partition(".")[0]
        if name == LABEL:
            block.successors.append(following := Block())
            block = scopes[-1][statement.operands[0]] = following
        elif name == OPEN:
            scopes, declared = [*scopes, {}], [*declared, set()]
        elif name == CLOSE:
            scopes, declared = scopes[:-1] or scopes, declared[:-1] or declared
        elif statement.opcode == ".reg":
            _declare(statement.operands[0], declared)
        elif name in ("bra", "ret", "exit", "trap", "brx"):
            following = Block()
            block.guard, block.successors = statement.guard, [end, following] if statement.guard else [end]
            if name == "bra":
                jumps.append((block, statement.operands[0], scopes))
            elif name == "brx":
                raise UnreadableError("a jump through a table")
            block = following
        elif name:
            block.instructions.append(statement)
            if name == "call" and callee(statement) not in returning:
                block.guard, block.successors = UNKNOWN_GUARD, [end, following := Block()]
                block = following
    block.successors.append(end)
    for block, label, visible in jumps:
        if (target := next((scope[label] for scope in reversed(visible) if label in scope), None)) is None:
            raise UnreadableError(f"no label {label}")
        block.successors[0] = target
    return first


def _declare(text: str, declared: list[set[str]]) -> None:
    """Registers are told apart by their names, so one must not hide another."""
    for name in NAME.findall(text):
        if any(name in outer or f"{name.rstrip('0123456789')}<" in outer for outer in declared[:-1]):
            raise UnreadableError(f"the register {name} hides another")
        declared[-1].update([name, f"{name}<"] if "<" in text else [name])


def _in_order(first: Block) -> list[Block]:
    """Return the reverse of the order in which a depth-first search leaves the blocks."""
    left: list[Block] = []
    seen, path = {first}, [(first, iter(first.successors))]
    while path:
        if (block := next((each for each in path[-1][1] if each not in seen), None)) is None:
            left.append(path.pop()[0])
        else:
            seen.add(block)
            path.append((block, iter(block.successors)))
    for rank, block in enumerate(reversed(left)):
        block.rank = rank
    return left[::-1]
