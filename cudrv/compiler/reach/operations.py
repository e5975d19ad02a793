"""The operations of which a thread's integers are built, and their exact values.

Values are Python integers with no width. A register is equal to its value modulo its own width, so sums and products
need no care. Any operation that sees the high bits takes its operands through `FIT`. Truth values are 0 and 1.
"""

import operator
from collections.abc import Callable

CONSTANT = "constant"
INPUT = "input"
"""Bytes of a parameter. Its data are the parameter's index, an offset in it, and a size."""
GEOMETRY = "geometry"
"""Its datum is 0 to 2 for the block's extents, 3 to 5 for the grid's, and 6 for the bytes of dynamic shared memory."""
INDEX = "index"
"""Its datum is 0 to 2 for the thread's index, and 3 to 5 for the block's."""
COUNTER = "counter"
"""How many times a loop has gone round. Its datum is the loop's number."""
SHARED = "shared"
"""The address of dynamic shared memory."""
PARAMETER, CARRIED = "parameter", "carried"
"""A parameter's address, and a register's value at the top of a loop. Neither is ever stored."""
ADD, MULTIPLY, AND, OR, XOR, MINIMUM, MAXIMUM = "add", "mul", "and", "or", "xor", "min", "max"
DIVIDE, REMAINDER, SHIFT_LEFT, SHIFT_RIGHT = "div", "rem", "shl", "shr"
FIT = "fit"
"""Wraps a value round. Its data are a number of bits and whether the result is signed."""
LESS = "less"
"""Its datum is whether the operands were fitted as signed."""
EQUAL, NOT, BOTH, SELECT = "equal", "not", "both", "select"
FIRST_OR = "first or"
"""Its second operand while its first, a counter, is 0, and afterwards its third."""
HELD = "held"
"""Whether a condition has held in each round before that of the counter that is its second operand."""
LAST = "last"
"""The first round in which a condition fails. Its datum is the loop's number."""


def fit(value: int, bits: int, is_signed: int) -> int:
    value &= (1 << bits) - 1
    return value - (1 << bits) if is_signed and value >> (bits - 1) else value


def _quotient(dividend: int, divisor: int) -> int | None:
    if divisor == 0:
        return None
    return abs(dividend) // abs(divisor) * (-1 if (dividend < 0) != (divisor < 0) else 1)


def _remainder(dividend: int, divisor: int) -> int | None:
    # PTX leaves the result for negative operands to the machine.
    return dividend % divisor if dividend >= 0 < divisor else None


EXACT: dict[str, Callable[..., int | None]] = {
    ADD: operator.add,
    MULTIPLY: operator.mul,
    AND: operator.and_,
    OR: operator.or_,
    XOR: operator.xor,
    MINIMUM: min,
    MAXIMUM: max,
    DIVIDE: _quotient,
    REMAINDER: _remainder,
    SHIFT_LEFT: lambda value, count: value << min(count, 64),
    SHIFT_RIGHT: operator.rshift,
    FIT: fit,
    LESS: lambda first, second, _: int(first < second),
    EQUAL: lambda first, second: int(first == second),
    NOT: lambda truth: 1 - truth,
    BOTH: operator.and_,
    SELECT: lambda truth, first, second: first if truth else second,
    FIRST_OR: lambda counter, first, later: later if counter else first,
}
"""Each takes a node's operands and then its data, and gives None for a result that is not defined."""
