"""Writing the ends of a kernel's accesses in their stored form."""

import functools
from collections.abc import Mapping

from cudrv.compiler.binaries.statements import source_line
from cudrv.compiler.reach import operations as op
from cudrv.compiler.reach import polynomials as poly
from cudrv.compiler.reach import stored
from cudrv.compiler.reach.expressions import Node
from cudrv.compiler.reach.polynomials import ONE, ZERO, Polynomial
from cudrv.compiler.reach.sites import End
from cudrv.compiler.reach.stored import GEOMETRY_COUNT, Operation
from cudrv.compiler.reach.symbols import Symbols

# Until all are known, a register is its index among those of its kind, plus that kind times `_KIND`.
_Register = int
_KIND = 1 << 24
_INPUT, _CONSTANT, _RESULT = _KIND, 2 * _KIND, 3 * _KIND


def assembled(symbols: Symbols, ends: list[End], files: dict[int, str]) -> stored.Reach:
    steps = _Steps(symbols)
    quick = [_quick_part(steps, end) for end in ends]
    quick_step_count = len(steps.steps)
    parts = [[poly.by_variable(each) for each in (end.needed, *end.inequalities)] for end in ends]
    rows = [steps.rows(each, end.variables) for end, each in zip(ends, parts, strict=True)]
    multipliers = {factor for each in parts for row in each for variable, factor in row.items() if variable}
    factors = {symbol for multiplier in multipliers for monomial, _ in multiplier for symbol in monomial}
    pointers, accesses = (
        list(dict.fromkeys(end.pointer for end in ends)),
        list(dict.fromkeys(end.access for end in ends)),
    )
    number, nodes = steps.numbers().__getitem__, _Nodes()
    sites = [
        stored.Site(
            pointers.index(end.pointer),
            end.is_upward,
            number(enabled),
            tuple(map(number, limits)),
            tuple(symbols.variables[variable].role for variable in end.variables),
            tuple(map(number, registers)),
            accesses.index(end.access),
            end.wraps,
        )
        for end, (enabled, limits), registers in zip(ends, quick, rows, strict=True)
    ]
    exact = [
        stored.Access(nodes.add(condition), nodes.add(address), size, writes, source_line(place, files), widened)
        for condition, address, size, writes, widened, place in accesses
    ]
    return stored.Reach(
        tuple(symbols.inputs[symbol] for symbol in steps.inputs),
        tuple(at for symbol, at in steps.inputs.items() if symbol in factors),
        tuple(steps.constants),
        tuple(each for operation, *operands in steps.steps for each in (int(operation), *map(number, operands))),
        quick_step_count,
        tuple(pointers),
        tuple(sites),
        tuple(exact),
        tuple(nodes.rows),
    )


def _quick_part(steps: "_Steps", end: End) -> tuple[_Register, list[_Register]]:
    """Return the registers that say whether the access is made at all, and its limits."""
    for limit in end.limits:
        if (number := poly.as_constant(limit)) is not None and number <= 0:
            return steps.value(ONE), [steps.value(ZERO)]
    uniform = [steps.value(each) for each in end.inequalities if not poly.last_variable(each)]
    least = functools.reduce(functools.partial(steps.step, Operation.MINIMUM), uniform) if uniform else None
    enabled = steps.value(ONE) if least is None else steps.step(Operation.LESS, steps.value(poly.constant(-1)), least)
    return enabled, [steps.value(limit) for limit in end.limits]


class _Steps:
    """The steps that compute uniform polynomials, each of them once."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self.inputs: dict[int, int] = {}
        self.constants: dict[int, int] = {}
        self.steps: dict[tuple[Operation, _Register, _Register, _Register], int] = {}
        self._values: dict[Polynomial, _Register] = {}

    def numbers(self) -> dict[_Register, int]:
        """Return each register's index, once nothing more will be added."""
        counts = {0: GEOMETRY_COUNT, _INPUT: len(self.inputs), _CONSTANT: len(self.constants), _RESULT: len(self.steps)}
        registers = (kind + at for kind, count in counts.items() for at in range(count))
        return {register: number for number, register in enumerate(registers)}

    def step(self, operation: Operation, first: _Register, second: _Register, third: _Register = 0) -> _Register:
        return _RESULT + self.steps.setdefault((operation, first, second, third), len(self.steps))

    def value(self, polynomial: Polynomial) -> _Register:
        if polynomial not in self._values:
            self._values[polynomial] = self._computed(polynomial)
        return self._values[polynomial]

    def rows(self, sums: list[Mapping[int, Polynomial]], variables: list[int]) -> list[_Register]:
        """Return what becomes `Site.rows`, from each sum's `by_variable`."""
        columns = {variable: at for at, variable in enumerate((0, *variables))}
        registers = [self.value(ZERO)] * (len(columns) * len(sums))
        for row, parts in enumerate(sums):
            for variable, factor in parts.items():
                registers[row * len(columns) + columns[variable]] = self.value(factor)
        return registers

    def _computed(self, polynomial: Polynomial) -> _Register:
        if (number := poly.as_constant(polynomial)) is not None:
            return _CONSTANT + self.constants.setdefault(op.fit(number, 64, True), len(self.constants))
        symbol = polynomial[-1][0][-1]
        if polynomial == poly.symbol(symbol):
            return self._symbol(symbol)
        # By Horner's rule.
        rest = tuple(term for term in polynomial if symbol not in term[0])
        factor = poly.exact_quotient(poly.plus(polynomial, rest, -1), poly.symbol(symbol)) or ZERO
        return self.step(Operation.MULTIPLY_ADD, self.value(poly.symbol(symbol)), self.value(factor), self.value(rest))

    def _symbol(self, symbol: int) -> _Register:
        if symbol < GEOMETRY_COUNT:
            return symbol
        if self._symbols.inputs.get(symbol) == stored.SHARED_MEMORY:
            return self.value(ZERO)
        if symbol in self._symbols.inputs:
            return _INPUT + self.inputs.setdefault(symbol, len(self.inputs))
        operation, first, second, third = self._symbols.definitions[symbol]
        return self.step(operation, self.value(first), self.value(second), self.value(third))


class _Nodes:
    def __init__(self) -> None:
        self.rows: list[tuple[str, tuple[int, ...], tuple[int, ...]]] = []
        self._indices: dict[Node, int] = {}

    def add(self, node: Node) -> int:
        if node not in self._indices:
            operands = tuple(map(self.add, node.operands))
            self._indices[node] = len(self.rows)
            self.rows.append((node.operation, operands, node.data))
        return self._indices[node]
