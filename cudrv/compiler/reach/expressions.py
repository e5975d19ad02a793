"""Expressions for a thread's integers, in terms of its indices, the geometry and the arguments.

None stands for a value that cannot be told, such as one that was loaded from memory.
"""

from collections.abc import Mapping

from cudrv.compiler.reach import operations as op

# The bits of `Node.depends`. Loops are numbered from FIRST_LOOP, and each has the bit of its number.
ON_THREAD, ON_SHARED, FIRST_LOOP = 1, 2, 2
# Expressions are walked by recursion.
_MOST_DEPTH = 64
# The address of shared memory is not known, so only its distance from another value means anything.
_TAKE_SHARED = (op.ADD, op.FIT, op.SELECT, op.FIRST_OR)


class Node:
    """An operation of `operations.py`. Equal expressions are the same object."""

    __slots__ = ("constant", "data", "depends", "depth", "operands", "operation")

    def __init__(self, operation: str, operands: tuple["Node", ...], data: tuple[int, ...], depends: int) -> None:
        self.operation, self.operands, self.data, self.depends, self.depth = operation, operands, data, depends, 0
        self.constant = data[0] if operation == op.CONSTANT else None
        for operand in operands:
            self.depends |= operand.depends
            self.depth = max(self.depth, operand.depth + 1)


class Expressions:
    """Makes nodes, and simplifies them as far as recognising loops needs."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[object, ...], Node | None] = {}
        self.zero, self.one = self.constant(0), self.constant(1)

    def leaf(self, operation: str, *data: int, depends: int = 0) -> Node:
        key = operation, (), data
        if (node := self._nodes.get(key)) is None:
            node = self._nodes[key] = Node(operation, (), data, depends)
        return node

    def constant(self, value: int) -> Node:
        return self.leaf(op.CONSTANT, value)

    def make(self, operation: str, *operands: Node | None, data: tuple[int, ...] = ()) -> Node | None:
        if None in operands:
            return None
        key = operation, operands, data
        if (node := self._nodes.get(key)) is None:
            node = self._nodes[key] = self._simplified(operation, operands, data)  # type: ignore[arg-type]
        return node

    def fit(self, value: Node | None, bits: int, is_signed: bool) -> Node | None:
        return self.make(op.FIT, value, data=(bits, int(is_signed)))

    def negative(self, value: Node | None) -> Node | None:
        return self.make(op.MULTIPLY, value, self.constant(-1))

    def either(self, first: Node | None, second: Node | None) -> Node | None:
        return self.make(op.NOT, self.make(op.BOTH, self.make(op.NOT, first), self.make(op.NOT, second)))

    def _simplified(self, operation: str, operands: tuple[Node, ...], data: tuple[int, ...]) -> Node | None:
        first, last = operands[0], operands[-1]
        constants = [operand.constant for operand in operands]
        if None not in constants and operation in op.EXACT:
            value = op.EXACT[operation](*constants, *data)
            # No register is wider, and a chain of products would grow without end.
            return None if value is None else self.constant(op.fit(value, 130, True))
        if operation in (op.SELECT, op.FIRST_OR) and (first.constant is not None or operands[1] is last):
            return operands[1] if (first.constant != 0) == (operation == op.SELECT) else last
        if operation == op.NOT and first.operation == op.NOT:
            return first.operands[0]
        if operation == op.FIT and first.operation == op.FIT and first.data[0] >= data[0]:
            return self.make(op.FIT, first.operands[0], data=data)
        if operation in (op.ADD, op.MULTIPLY, op.BOTH):
            neutral = self.zero if operation == op.ADD else self.one
            if neutral in operands:
                return last if first is neutral else first
            if self.zero in operands:
                return self.zero
        node = Node(operation, operands, data, 0)
        if operation == op.LAST:
            node.depends &= ~(1 << data[0])
        if node.depth > _MOST_DEPTH or (node.depends & ON_SHARED and operation not in _TAKE_SHARED):
            return None
        return node


class Substitution:
    """Replaces the leaves that depend on one loop. Those that are not listed become unknown."""

    def __init__(self, expressions: Expressions, loop: int, leaves: Mapping[Node, Node | None]) -> None:
        self._expressions, self._bit, self._done = expressions, 1 << loop, dict(leaves)

    def __call__(self, node: Node | None) -> Node | None:
        if node is None or not node.depends & self._bit:
            return node
        if node not in self._done:
            operands = [self(operand) for operand in node.operands]
            self._done[node] = self._expressions.make(node.operation, *operands, data=node.data) if operands else None
        return self._done[node]
