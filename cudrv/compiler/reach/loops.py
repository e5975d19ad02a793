"""What a loop's registers hold in each round, from what one round does to them."""

from cudrv.compiler.reach import operations as op
from cudrv.compiler.reach.expressions import Expressions, Node, Substitution
from cudrv.compiler.reach.instructions import Registers
from cudrv.compiler.reach.paths import State, condition_of


class Loop:
    """A loop whose body is followed once, with a placeholder in each register that it changes."""

    def __init__(self, expressions: Expressions, number: int, before: Registers, changed: set[str]) -> None:
        self._expressions, self._number, self._before = expressions, number, before
        self._counter = expressions.leaf(op.COUNTER, number, depends=1 << number)
        self._carried = {
            name: expressions.leaf(op.CARRIED, number, at, depends=1 << number)
            for at, name in enumerate(sorted(changed & before.keys()))
        }
        self.at_top = before | self._carried
        self.in_first_round = self._substitution({leaf: before[name] for name, leaf in self._carried.items()})
        self.in_any_round = self._substitution({})
        self.round_is_reached: Node | None = None
        """The condition on the counter. If it is None, only the first round is certain."""
        self._goes_on: Node | None = None

    def close(self, at_bottom: State) -> None:
        """Learn from the threads that go round again how the registers change, and for how long."""
        x = self._expressions
        after = {name: at_bottom.registers.get(name) for name in self._carried}
        values = {leaf: self._stepped(leaf, self._before[name], after[name]) for name, leaf in self._carried.items()}
        # Any other may be a function of those as they were a round earlier, such as a wide copy of an index.
        counted = self._substitution(values)
        earlier = self._substitution({self._counter: x.make(op.ADD, self._counter, x.constant(-1))})
        for name, leaf in self._carried.items():
            if values[leaf] is None:
                values[leaf] = x.make(op.FIRST_OR, self._counter, self._before[name], earlier(counted(after[name])))
        self.in_any_round = self._substitution(values)
        conditions = (self.in_any_round(condition_of(x, path)) for path in at_bottom.paths)
        self._goes_on = next(conditions) if len(at_bottom.paths) == 1 else None
        self.round_is_reached = x.make(op.HELD, self._goes_on, self._counter)

    def on_leaving(self, registers: Registers) -> Registers:
        """Return what the registers at one of the loop's exits hold in its last round."""
        last = self._expressions.make(op.LAST, self._goes_on, data=(self._number,))
        at_last, bit = self._substitution({self._counter: last}), 1 << self._number
        kept = registers.copy()
        for name in [name for name, value in registers.items() if value.depends & bit]:
            if value := last and at_last(self.in_any_round(kept[name])):
                kept[name] = value
            else:
                del kept[name]
        return kept

    def _substitution(self, leaves: dict[Node, Node | None]) -> Substitution:
        return Substitution(self._expressions, self._number, leaves)

    def _stepped(self, leaf: Node, start: Node, after: Node | None) -> Node | None:
        """Return a register's value in any round, if each round adds the same to it."""
        x = self._expressions
        if after is None:
            return None
        is_fitted = after.operation == op.FIT
        step = self._step(leaf, after, after.data[0] if is_fitted else None)
        value = x.make(op.ADD, start, x.make(op.MULTIPLY, self._counter, step))
        return x.make(op.FIRST_OR, self._counter, start, x.make(op.FIT, value, data=after.data)) if is_fitted else value

    def _step(self, leaf: Node, value: Node, bits: int | None) -> Node | None:
        """Return `value` minus `leaf` if that is the same in every round. With `bits`, only so many need be right."""
        if value is leaf:
            return self._expressions.zero
        if value.operation == op.FIT and bits is not None and value.data[0] >= bits:
            return self._step(leaf, value.operands[0], bits)
        if value.operation == op.ADD:
            for varying, fixed in (value.operands, value.operands[::-1]):
                if not fixed.depends & 1 << self._number:
                    return self._expressions.make(op.ADD, self._step(leaf, varying, bits), fixed)
        return None
