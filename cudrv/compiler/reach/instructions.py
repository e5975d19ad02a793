"""What PTX's integer instructions compute, as expressions. Every other instruction gives an unknown value."""

import functools
import re
from collections.abc import Callable, Mapping

from cudrv.compiler.binaries.statements import Statement, UnreadableError, destinations, split_address
from cudrv.compiler.reach import operations as op
from cudrv.compiler.reach.expressions import ON_THREAD, Expressions, Node

Registers = dict[str, Node]
_Value = Node | None
_Rule = Callable[..., _Value]

_INTEGER = re.compile(r"(-?(?:0[xX][0-9a-fA-F]+|[1-9]\d*|0))U?")
_TYPE = re.compile(r"([bsu])(8|16|32|64)")
_PARAMETER_LOAD = re.compile(r"ld\.param(?:::entry)?(?:\.v[24])?\.([bsu])(8|16|32|64)")
_BITWISE = {"add": op.ADD, "mul.lo": op.MULTIPLY, "and": op.AND, "or": op.OR, "xor": op.XOR}
_ON_FITTED = {"min": op.MINIMUM, "max": op.MAXIMUM, "div": op.DIVIDE, "rem": op.REMAINDER}
_COPIES = ("mov", "cvta.to.global", "cvta.global", "cvta.to.shared", "cvta.shared")
# Whether to swap the operands of LESS, and whether to negate it.
_ORDERS = {"lt": (False, False), "gt": (True, False), "ge": (False, True), "le": (True, True)}
_ORDERS |= {"lo": _ORDERS["lt"], "hi": _ORDERS["gt"], "hs": _ORDERS["ge"], "ls": _ORDERS["le"]}


def special_registers(expressions: Expressions) -> dict[str, Node]:
    found = {"WARP_SZ": expressions.constant(32), "%dynamic_smem_size": expressions.leaf(op.GEOMETRY, 6)}
    for at, name in enumerate(f"{kind}.{axis}" for kind in ("tid", "ctaid") for axis in "xyz"):
        found[f"%{name}"] = expressions.leaf(op.INDEX, at, depends=ON_THREAD)
        found[f"%n{name}"] = expressions.leaf(op.GEOMETRY, at)
    return found


class Arithmetic:
    """Applies instructions to the registers whose values are known. `names` has the other names that have values."""

    def __init__(self, expressions: Expressions, names: Mapping[str, Node]) -> None:
        self._expressions, self._names = expressions, names

    def value(self, operand: str, registers: Registers, bits: int = 64) -> _Value:
        if (known := registers.get(operand) or self._names.get(operand)) or operand.startswith("%"):
            return known
        if operand.startswith("!"):
            return self._expressions.make(op.NOT, self.value(operand[1:], registers, 1))
        number = _INTEGER.fullmatch(operand)
        if number is None:
            return None
        value = int(number[1], 0)
        return self._expressions.constant(int(value != 0) if bits == 1 else op.fit(value, bits, True))

    def address(self, operand: str, registers: Registers) -> _Value:
        if (parts := split_address(operand)) is None:
            return None
        return self._expressions.make(op.ADD, self.value(parts[0], registers), self._expressions.constant(parts[1]))

    def apply(self, instruction: Statement, registers: Registers) -> None:
        targets = destinations(instruction)
        if not targets or not (_decoded(instruction.opcode) or instruction.opcode.startswith("ld.param")):
            for target in targets:
                registers.pop(target, None)
            return
        values = self._results(instruction, len(targets), registers)
        guard = self.value(instruction.guard, registers) if instruction.guard else None
        for at, target in enumerate(targets):
            value = values[at] if len(values) == len(targets) else None
            if instruction.guard:
                value = self._expressions.make(op.SELECT, guard, value, registers.get(target))
            if value is None:
                registers.pop(target, None)
            else:
                registers[target] = value

    def _results(self, instruction: Statement, count: int, registers: Registers) -> list[_Value]:
        expressions, (first, *sources) = self._expressions, instruction.operands
        if load := instruction.opcode.startswith("ld.param") and _PARAMETER_LOAD.fullmatch(instruction.opcode):
            return self._parameter(self.address(sources[0], registers), count, int(load[2]), load[1] == "s")
        if (decoded := _decoded(instruction.opcode)) is None:
            return []
        rule, bits = decoded
        if len(sources) != rule.__code__.co_argcount - 1:
            raise UnreadableError(f"the operands of {instruction.opcode}")
        if sources[0].startswith("{"):
            return [self._packed(sources[0][1:-1].split(","), bits, registers)]
        values = [self.value(source, registers, bits) for source in sources]
        if first.startswith("{") and instruction.opcode.startswith("mov.b"):
            shifts = (expressions.constant(at * bits // count) for at in range(count))
            return [expressions.make(op.SHIFT_RIGHT, values[0], shift) for shift in shifts]
        if None in values or count != 1:
            return []
        return [rule(expressions, *values)]

    def _packed(self, parts: list[str], bits: int, registers: Registers) -> _Value:
        x, width = self._expressions, bits // len(parts)
        total: _Value = x.zero
        for at, part in enumerate(parts):
            value = x.fit(self.value(part, registers), width, False)
            total = x.make(op.ADD, total, x.make(op.MULTIPLY, value, x.constant(1 << at * width)))
        return total

    def _parameter(self, address: _Value, count: int, bits: int, is_signed: bool) -> list[_Value]:
        offset = 0
        while address is not None and address.operation == op.ADD and address.operands[1].constant is not None:
            address, offset = address.operands[0], offset + address.operands[1].data[0]
        if address is None or address.operation != op.PARAMETER or offset < 0:
            return []
        size = bits // 8
        inputs = (self._expressions.leaf(op.INPUT, address.data[0], offset + at * size, size) for at in range(count))
        return [self._expressions.fit(each, bits, is_signed) for each in inputs]


@functools.cache
def _decoded(opcode: str) -> tuple[_Rule, int] | None:
    """Return the function that gives an opcode's result from `Expressions` and its operands, and their width."""
    name, _, last = opcode.rpartition(".")
    if last == "pred":
        return (_LOGIC[name], 1) if name in _LOGIC else None
    if (kind := _TYPE.fullmatch(last)) is None:
        return None
    bits, is_signed = int(kind[2]), kind[1] == "s"
    rule = _comparison(name[5:], bits, is_signed) if name.startswith("setp.") else _integer_rule(name, bits, is_signed)
    # The addend of a wide product is wide too.
    return None if rule is None else (rule, 2 * bits if name == "mad.wide" else bits)


_LOGIC: dict[str, _Rule] = {
    "mov": lambda _, a: a,
    "not": lambda x, a: x.make(op.NOT, a),
    "and": lambda x, a, b: x.make(op.BOTH, a, b),
    "or": lambda x, a, b: x.either(a, b),
    "xor": lambda x, a, b: x.make(op.SELECT, a, x.make(op.NOT, b), b),
}


def _integer_rule(name: str, bits: int, is_signed: bool) -> _Rule | None:
    def fitted(x: Expressions, operation: str, *values: Node) -> _Value:
        return x.make(operation, *(x.fit(value, bits, is_signed) for value in values))

    if name in _COPIES:
        return lambda _, a: a
    if name in _BITWISE:
        return lambda x, a, b: x.make(_BITWISE[name], a, b)
    if name in _ON_FITTED:
        return lambda x, a, b: fitted(x, _ON_FITTED[name], a, b)
    if name.startswith("cvt.") and (target := _TYPE.fullmatch(name[4:])):
        return lambda x, a: x.fit(x.fit(a, bits, is_signed), int(target[2]), target[1] == "s")
    rules: dict[str, _Rule] = {
        "sub": lambda x, a, b: x.make(op.ADD, a, x.negative(b)),
        "neg": lambda x, a: x.negative(a),
        "not": lambda x, a: x.make(op.ADD, x.negative(a), x.constant(-1)),
        "abs": lambda x, a: fitted(x, op.MAXIMUM, a, x.negative(a)),
        "mad.lo": lambda x, a, b, c: x.make(op.ADD, x.make(op.MULTIPLY, a, b), c),
        "mul.wide": lambda x, a, b: fitted(x, op.MULTIPLY, a, b),
        "mad.wide": lambda x, a, b, c: x.make(op.ADD, fitted(x, op.MULTIPLY, a, b), c),
        "mul.hi": lambda x, a, b: x.make(op.SHIFT_RIGHT, fitted(x, op.MULTIPLY, a, b), x.constant(bits)),
        "mul24.lo": lambda x, a, b: x.make(op.MULTIPLY, x.fit(a, 24, is_signed), x.fit(b, 24, is_signed)),
        "shl": lambda x, a, b: x.make(op.SHIFT_LEFT, a, x.fit(b, 32, False)),
        "shr": lambda x, a, b: x.make(op.SHIFT_RIGHT, x.fit(a, bits, is_signed), x.fit(b, 32, False)),
        "selp": lambda x, a, b, c: x.make(op.SELECT, c, a, b),
        "bfe": lambda x, a, b, c: None if is_signed else _field(x, x.fit(a, bits, False), b, c),
        "bfi": lambda x, a, b, c, d: _inserted(x, a, b, c, d),
    }
    return rules.get(name)


def _mask(length: Node) -> int | None:
    return (1 << length.data[0]) - 1 if length.constant in range(65) else None


def _field(x: Expressions, value: _Value, position: Node, length: Node) -> _Value:
    if position.constant not in range(65) or (mask := _mask(length)) is None:
        return None
    return x.make(op.AND, x.make(op.SHIFT_RIGHT, value, position), x.constant(mask))


def _inserted(x: Expressions, field: Node, base: Node, position: Node, length: Node) -> _Value:
    if position.constant not in range(65) or (mask := _mask(length)) is None:
        return None
    kept = x.make(op.AND, base, x.constant(~(mask << position.data[0])))
    return x.make(op.ADD, kept, x.make(op.SHIFT_LEFT, x.make(op.AND, field, x.constant(mask)), position))


def _comparison(name: str, bits: int, is_signed: bool) -> _Rule | None:
    if name not in ("eq", "ne", *_ORDERS):
        return None
    swaps, negates = _ORDERS.get(name, (False, name == "ne"))

    def compare(x: Expressions, first: Node, second: Node) -> _Value:
        fitted = [x.fit(each, bits, is_signed or name not in _ORDERS) for each in (first, second)]
        if name in _ORDERS:
            truth = x.make(op.LESS, *(reversed(fitted) if swaps else fitted), data=(int(is_signed),))
        else:
            truth = x.make(op.EQUAL, *fitted)
        return x.make(op.NOT, truth) if negates else truth

    return compare
