"""Turning exact expressions into polynomials and linear inequalities, as if no integer ever wrapped round.

This form only suggests where to look for an overrun, so a slip here can miss one but never causes a refusal.
"""

import itertools
from collections.abc import Callable, Iterable

from cudrv.compiler.reach import operations as op
from cudrv.compiler.reach import polynomials as poly
from cudrv.compiler.reach.expressions import Node
from cudrv.compiler.reach.polynomials import FIRST_VARIABLE, ONE, ZERO, Polynomial
from cudrv.compiler.reach.stored import SHARED_MEMORY, Operation
from cudrv.compiler.reach.symbols import Symbols

Inequalities = tuple[Polynomial, ...]
"""Sums that are not negative."""
Case = tuple[Inequalities, Polynomial]
"""A value, and when an expression has it."""

_MOST_CASES = 6
# A mask or a shift that keeps so many bits is there for the sake of a width.
_ALL_BITS = 29
_UNIFORM = {op.AND: Operation.AND, op.OR: Operation.OR, op.XOR: Operation.XOR}
_UNIFORM |= {op.MINIMUM: Operation.MINIMUM, op.MAXIMUM: Operation.MAXIMUM}


class Linear:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._cases: dict[Node, list[Case]] = {}
        self._ways: dict[tuple[Node, bool], list[Inequalities]] = {}

    def cases(self, node: Node) -> list[Case]:
        """Return the values that an integer has. Those that are not linear are left out."""
        if node not in self._cases:
            self._cases[node] = self._find_cases(node)[:_MOST_CASES]
        return self._cases[node]

    def ways(self, node: Node, outcome: bool = True) -> list[Inequalities]:
        """Return the ways in which a condition comes to have an outcome."""
        if (node, outcome) not in self._ways:
            self._ways[node, outcome] = list(dict.fromkeys(self._find_ways(node, outcome)))[:_MOST_CASES]
        return self._ways[node, outcome]

    def combined(self, *choices: Iterable[Inequalities]) -> list[Inequalities]:
        """Return each way of taking one from every choice, unless it plainly contradicts itself."""
        found: list[Inequalities] = [()]
        for choice in choices:
            pairs = (self._together(first, second) for first, second in itertools.product(found, choice))
            found = list(itertools.islice((each for each in pairs if each is not None), _MOST_CASES))
        return found

    def _together(self, known: Inequalities, more: Inequalities) -> Inequalities | None:
        for each in more:
            if each in known or poly.is_plainly_not_negative(each):
                continue
            opposite = poly.plus(poly.constant(-1), each, -1)
            if opposite in known or poly.is_plainly_not_negative(opposite):
                return None
            known = (*known, each)
        return known

    def _pairs(self, node: Node) -> list[tuple[Inequalities, Polynomial, Polynomial]]:
        pairs = itertools.product(self.cases(node.operands[0]), self.cases(node.operands[1]))
        return [
            (given, first, second)
            for (left, first), (right, second) in pairs
            if (given := self._together(left, right)) is not None
        ]

    def _find_cases(self, node: Node) -> list[Case]:
        operation, symbols = node.operation, self._symbols
        if not node.operands:
            leaves: dict[str, Callable[[], Polynomial]] = {
                op.CONSTANT: lambda: poly.constant(node.data[0]),
                op.INPUT: lambda: symbols.input(node.data),
                op.GEOMETRY: lambda: poly.symbol(node.data[0]),
                op.INDEX: lambda: poly.symbol(FIRST_VARIABLE + node.data[0]),
                op.COUNTER: lambda: poly.symbol(symbols.counter(node.data[0])),
                op.SHARED: lambda: symbols.input(SHARED_MEMORY),
            }
            return [((), leaves[operation]())] if operation in leaves else []
        if operation == op.FIT:
            fitted = ((given, self._fitted(value, *node.data)) for given, value in self.cases(node.operands[0]))
            return [(given, value) for given, value in fitted if value is not None]
        if operation == op.FIRST_OR:
            return self.cases(node.operands[2])
        if operation == op.SELECT:
            return self._selected(*node.operands)
        if operation == op.LAST:
            return self._last_rounds(node.operands[0], symbols.counter(node.data[0]))
        found = []
        for given, first, second in self._pairs(node) if len(node.operands) == 2 else ():
            if operation in (op.MINIMUM, op.MAXIMUM) and node.depends:
                lower, upper = (first, second) if operation == op.MINIMUM else (second, first)
                found += [(way, lower) for way in self.combined([given], [(poly.plus(second, first, -1),)])]
                found += [(way, upper) for way in self.combined([given], [(_less(second, first),)])]
            elif (value := self._applied(operation, first, second)) is not None:
                found.append((given, value))
        return found

    def _fitted(self, value: Polynomial, bits: int, is_signed: int) -> Polynomial | None:
        if not poly.last_variable(value):
            return value
        if bits < 24 and not is_signed:
            return self._symbols.remainder(value, poly.constant(1 << bits))
        # Such as a hash, which is meant to wrap round.
        return None if any(abs(factor) >> (bits - 4) for monomial, factor in value if monomial) else value

    def _applied(self, operation: str, first: Polynomial, second: Polynomial) -> Polynomial | None:
        symbols, number = self._symbols, poly.as_constant(second)
        is_uniform = not (poly.last_variable(first) or poly.last_variable(second))
        if operation == op.ADD:
            total = poly.plus(first, second)
            return symbols.remainder(*symbols.as_remainder[total]) if total in symbols.as_remainder else total
        if operation == op.MULTIPLY:
            return poly.times(first, second)
        if operation in (op.DIVIDE, op.REMAINDER):
            return (symbols.quotient if operation == op.DIVIDE else symbols.remainder)(first, second)
        if operation in (op.SHIFT_LEFT, op.SHIFT_RIGHT) and not poly.last_variable(second):
            if number is None:
                power = symbols.uniform(Operation.POWER_OF_TWO, second)
            elif operation == op.SHIFT_RIGHT and number in (31, 63) and poly.common_factor([first]) < 1 << 16:
                # It takes the sign.
                return ZERO
            else:
                power = poly.constant(1 << min(number, 64))
            return poly.times(first, power) if operation == op.SHIFT_LEFT else symbols.quotient(first, power)
        if operation == op.AND and number is not None and (masked := self._masked(first, number)) is not None:
            return masked
        if operation == op.AND and number is None and not is_uniform:
            value, mask = (first, second) if poly.last_variable(first) else (second, first)
            if (fixed := poly.as_constant(mask)) is not None:
                return self._masked(value, fixed)
            # A mask that comes from the arguments is nearly always one less than a power of two.
            return symbols.remainder(value, poly.plus(mask, ONE))
        if operation == op.OR:
            for high, low in ((first, second), (second, first)):
                step = poly.common_factor([high])
                # A compiler writes a sum like this where it knows that the bits do not meet.
                if step % 2 == 0 and all(0 < value < (step & -step) for _, value in low) and not is_uniform:
                    return poly.plus(high, low)
        if operation == op.AND and number is not None and not is_uniform:
            return self._masked_in_runs(first, number)
        return symbols.uniform(_UNIFORM[operation], first, second) if is_uniform and operation in _UNIFORM else None

    def _masked(self, value: Polynomial, mask: int) -> Polynomial | None:
        """Return the value under a mask whose ones are all side by side."""
        lowest = mask & -mask
        if not mask or (above := mask + lowest) & (above - 1):
            return None
        if lowest >> _ALL_BITS:
            return ZERO
        kept = self._symbols.quotient(value, poly.constant(lowest))
        if kept is not None and 0 < above < 1 << _ALL_BITS:
            kept = self._symbols.remainder(kept, poly.constant(above // lowest))
        return None if kept is None else poly.scaled(kept, lowest)

    def _masked_in_runs(self, value: Polynomial, mask: int) -> Polynomial | None:
        """Return the value under a mask that has two runs of ones."""
        upper = mask & (mask + (mask & -mask))
        low, high = self._masked(value, mask - upper), self._masked(value, upper)
        return None if low is None or high is None else poly.plus(low, high)

    def _selected(self, condition: Node, first: Node, second: Node) -> list[Case]:
        if self.cases(first) == self.cases(second):
            return self.cases(first)
        numbers = self._uniform_number(first), self._uniform_number(second)
        truth = None if condition.depends else self._truth(condition)
        if truth is not None and numbers[0] is not None and numbers[1] is not None:
            return [((), self._symbols.uniform(Operation.SELECT, truth, numbers[0], numbers[1]))]
        return [
            (way, value)
            for outcome, chosen in ((True, first), (False, second))
            for given, value in self.cases(chosen)
            for way in self.combined(self.ways(condition, outcome), [given])
        ]

    def _uniform_number(self, node: Node) -> Polynomial | None:
        """Return the one value of a node that is the same for all threads, unless it may be an address."""
        if node.depends or len(cases := self.cases(node)) != 1 or cases[0][0]:
            return None
        inputs = (self._symbols.inputs.get(monomial[0], ()) for monomial, _ in cases[0][1] if len(monomial) == 1)
        return None if any(place[2:] == (8,) for place in inputs) else cases[0][1]

    def _truth(self, condition: Node) -> Polynomial | None:
        """Return 0 or 1 for a condition that is the same for all threads."""
        if condition.operation in (op.NOT, op.BOTH):
            first, last = self._truth(condition.operands[0]), self._truth(condition.operands[-1])
            if first is None or last is None:
                return None
            return poly.plus(ONE, first, -1) if condition.operation == op.NOT else poly.times(first, last)
        if condition.operation not in (op.LESS, op.EQUAL) or len(pairs := self._pairs(condition)) != 1 or pairs[0][0]:
            return None
        less = Operation.LESS if condition.data == (1,) else Operation.BELOW
        return self._symbols.uniform(Operation.EQUAL if condition.operation == op.EQUAL else less, *pairs[0][1:])

    def _find_ways(self, node: Node, outcome: bool) -> list[Inequalities]:
        operation, operands = node.operation, node.operands
        if operation == op.CONSTANT:
            return [()] if node.data[0] == outcome else []
        if operation == op.NOT:
            return self.ways(operands[0], not outcome)
        if operation == op.BOTH and outcome:
            return self.combined(self.ways(operands[0]), self.ways(operands[1]))
        if not node.depends and (truth := self._truth(node)) is not None:
            return [(poly.plus(truth, ONE, -1) if outcome else poly.scaled(truth, -1),)]
        if operation == op.BOTH:
            return [*self.ways(operands[0], False), *self.ways(operands[1], False)]
        if operation == op.SELECT:
            sides = ((True, operands[1]), (False, operands[2]))
            return [
                way
                for side, each in sides
                for way in self.combined(self.ways(operands[0], side), self.ways(each, outcome))
            ]
        if operation == op.HELD:
            return self._held(operands[0], self._symbols.counter(operands[1].data[0])) if outcome else []
        if operation not in (op.LESS, op.EQUAL):
            return []
        if signs := _signs_tested(node):
            parts, is_negative = signs[0], signs[1] == outcome
            tests = [
                [(*given, _less(value, ZERO) if is_negative else value) for given, value in self.cases(part)]
                for part in parts
            ]
            return self.combined([way for test in tests for way in test]) if is_negative else self.combined(*tests)
        return [
            way
            for given, first, second in self._pairs(node)
            for way in self.combined([given], _compared(node, outcome, first, second))
        ]

    def _held(self, condition: Node, counter: int) -> list[Inequalities]:
        """A condition that moves one way has held all along if it held in the round before."""
        found = []
        for way in self.ways(condition):
            is_exact = condition.operation == op.NOT and condition.operands[0].operation == op.EQUAL
            copies = 1 if is_exact else self._copies(way)
            shifted, ends = [], False
            for each in way:
                step = poly.by_variable(each).get(counter, ZERO)
                is_end = bool(step) and not poly.seems_positive(step)
                ends |= is_end
                if is_end and is_exact:
                    # It meets its end exactly, so in this round it is not yet past it.
                    shifted.append(poly.plus(each, ONE))
                elif is_end and (part := poly.exact_quotient(step, poly.constant(copies))) is not None:
                    shifted.append(poly.plus(each, part, -1))
                else:
                    shifted.append(poly.plus(each, step, -1))
            if ends:
                found += self.combined([tuple(shifted)])
        return found

    def _copies(self, way: Inequalities) -> int:
        """Return how often the compiler has unrolled a loop, if it runs the odd rounds first.

        Every copy of the body is then inside the loop's bound, which is too hard to see from the inequalities alone.
        """
        for variable in {variable for each in way for variable in poly.by_variable(each)}:
            dividend, divisor = self._symbols.remainders.get(variable, (ZERO, ZERO))
            if (copies := poly.as_constant(divisor) or 0) in (2, 4, 8) and self._counts_down(dividend):
                return copies
        return 1

    def _counts_down(self, value: Polynomial) -> bool:
        """Return True if a value falls as the thread's index grows, as the number of its rounds does."""
        return any(
            not poly.seems_positive(factor) or self._counts_down(self._symbols.divisions.get(variable, (ZERO,))[0])
            for variable, factor in poly.by_variable(value).items()
            if variable
        )

    def _last_rounds(self, condition: Node, counter: int) -> list[Case]:
        found = []
        for way in self.ways(condition):
            steps = {each: step for each in way if (step := poly.by_variable(each).get(counter))}
            ends = [each for each, step in steps.items() if not poly.seems_positive(step)]
            if len(ends) == 1 and poly.last_variable(ends[0]) == counter:
                step, at_start = poly.scaled(steps[ends[0]], -1), tuple(t for t in ends[0] if counter not in t[0])
                # Before an exact end there is a whole number of steps.
                is_exact = condition.operation == op.NOT and condition.operands[0].operation == op.EQUAL
                if (rounds := self._symbols.quotient(poly.plus(at_start, ONE if is_exact else step), step)) is not None:
                    found.append((tuple(each for each in way if each not in steps), rounds))
        return found


def _less(first: Polynomial, second: Polynomial) -> Polynomial:
    return poly.plus(poly.plus(second, first, -1), ONE, -1)


def _compared(comparison: Node, outcome: bool, first: Polynomial, second: Polynomial) -> list[Inequalities]:
    if comparison.operation == op.EQUAL:
        if outcome:
            return [(poly.plus(first, second, -1), poly.plus(second, first, -1))]
        return [(_less(first, second),), (_less(second, first),)]
    if comparison.data[0]:
        return [(_less(first, second) if outcome else poly.plus(first, second, -1),)]
    # Without a sign, a negative number is above all others. Compilers test both ends of a range in that way.
    if outcome:
        return [(first, _less(first, second))]
    return [(poly.plus(first, second, -1), second), (_less(first, ZERO),)]


def _signs_tested(comparison: Node) -> tuple[list[Node], bool] | None:
    """For a test of the sign of `a | b`, return those parts, and the outcome if one of them is negative."""
    first, second = comparison.operands
    if comparison.data != (1,) or not (second.constant == 0 or first.constant == -1):
        return None
    waiting = [first if second.constant == 0 else second]
    parts: list[Node] = []
    for _ in range(4 * _MOST_CASES):
        if not waiting:
            break
        part = waiting.pop()
        inner = part.operands[0] if part.operation == op.FIT else part
        if inner.operation == op.OR:
            waiting += inner.operands
        else:
            parts.append(part)
    return (parts, second.constant == 0) if len(parts) > 1 else None
