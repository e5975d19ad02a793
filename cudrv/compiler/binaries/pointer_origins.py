"""Which of a kernel's registers hold addresses that can only have been made from one of its pointers."""

import collections
import re
from collections.abc import Sequence
from typing import NamedTuple

from cudrv.compiler.binaries.statements import NAME, Statement, destinations, parameter_names, split_address

Place = tuple[int, int]
"""A parameter's index and an offset in it."""

_ELSEWHERE = (-1, 0)
_LOAD = re.compile(r"ld\.param(?:\.v2)?\.[bsu]64")
# The operands from which each of these can pass an address on. Those of a choice must all be addresses.
_SUMS = {"add": (1, 2), "sub": (1,), "mad": (3,)}
_CHOICES = {"mov": (1,), "selp": (1, 2)}


class Origin(NamedTuple):
    pointer: Place
    others: frozenset[Place]
    """The other parameters of eight bytes that the address is computed from. PTX does not say which are pointers."""


def of_registers(head: str, statements: Sequence[Statement]) -> dict[str, Origin]:
    """`head` has the kernel's parameters. The order of the statements plays no part."""
    writers: dict[str, list[Statement]] = collections.defaultdict(list)
    readers: dict[str, list[str]] = collections.defaultdict(list)
    for statement in statements:
        for register in destinations(statement) if statement.opcode[0].isalpha() else ():
            writers[register].append(statement)
            for operand in statement.operands[1:]:
                readers[operand].append(register)
    parameters = {name: index for index, name in enumerate(parameter_names(head))}
    origins: dict[str, set[Place]] = collections.defaultdict(set)

    def of_statement(statement: Statement, is_strict: bool) -> set[Place]:
        name, operands = statement.opcode.partition(".")[0], statement.operands
        if statement.opcode == "cvta.to.global.u64":
            return {_loaded_from(operands[1], writers.get(operands[1], []), parameters)}
        parts = [origins[operands[at]] for at in _SUMS.get(name) or _CHOICES.get(name, ())]
        is_known = all(parts) if name in _CHOICES else any(parts) and not (name == "sub" and origins[operands[2]])
        return set().union(*parts, [_ELSEWHERE] if is_strict and not is_known else [])

    # First addresses are told from numbers. Then one that may also get its value in another way is given up.
    for is_strict in (False, True):
        waiting = [register for register in writers if origins[register] or not is_strict]
        while waiting:
            register = waiting.pop()
            found = set().union(*(of_statement(statement, is_strict) for statement in writers[register]))
            if not found <= origins[register]:
                origins[register] |= found
                waiting += readers[register]
    sources = _sources(statements, parameters)
    return {
        register: Origin(min(found), frozenset(sources[register] - found))
        for register, found in origins.items()
        if len(found) == 1 and _ELSEWHERE not in found
    }


def _sources(statements: Sequence[Statement], parameters: dict[str, int]) -> dict[str, set[Place]]:
    """Return the parameters of eight bytes that each register is computed from, other than by loads and comparisons."""
    sources: dict[str, set[Place]] = collections.defaultdict(set)
    results: dict[str, list[str]] = collections.defaultdict(list)
    for statement in statements:
        if not statement.opcode[0].isalpha() or statement.opcode.startswith("setp"):
            continue
        for register in destinations(statement):
            if _LOAD.fullmatch(statement.opcode):
                sources[register] |= {_loaded_from(register, [statement], parameters)} - {_ELSEWHERE}
            for operand in statement.operands[1:]:
                for name in () if operand.startswith("[") else NAME.findall(operand):
                    results[name].append(register)
    waiting = list(sources)
    while waiting:
        found = sources[register := waiting.pop()]
        for result in results[register]:
            if not found <= sources[result]:
                sources[result] |= found
                waiting.append(result)
    return sources


def _loaded_from(register: str, writers: Sequence[Statement], parameters: dict[str, int]) -> Place:
    if len(writers) != 1 or writers[0].guard or not _LOAD.fullmatch(writers[0].opcode):
        return _ELSEWHERE
    name, offset = split_address(writers[0].operands[1]) or ("", 0)
    return (
        (parameters[name], offset + 8 * destinations(writers[0]).index(register)) if name in parameters else _ELSEWHERE
    )
