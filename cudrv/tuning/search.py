"""The order in which a space's candidates are tried."""

import math
import random
from collections.abc import Iterable, Mapping

Choice = dict[str, object]


class Search:
    """Gives each candidate once: in turn a neighbour of the best so far, and one at random, which is seeded."""

    def __init__(self, space: Mapping[str, Iterable[object]]) -> None:
        if not isinstance(space, Mapping):
            raise TypeError(f"space maps each name to its values, got {type(space).__name__}")
        for name, values in space.items():
            if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
                raise ValueError(f"the names in space must be C++ identifiers, got {name!r}")
            if isinstance(values, str | bytes) or not isinstance(values, Iterable):
                raise TypeError(f"space[{name!r}] must be a list of values, got {values!r}")
        self.space = {name: list(dict.fromkeys(values)) for name, values in space.items()}
        if empty := [name for name, values in self.space.items() if not values]:
            raise ValueError(f"space[{empty[0]!r}] has no values")
        self.size = math.prod(map(len, self.space.values()))
        self._taken: set[int] = set()
        self._random = random.Random(0)

    def choice(self, number: int) -> Choice:
        """Return a candidate by its number, in which each name is one digit."""
        found = {}
        for name, values in self.space.items():
            number, digit = divmod(number, len(values))
            found[name] = values[digit]
        return found

    def take(self, best: int | None) -> int | None:
        """Return the number of a candidate that has not been taken, or None if there is none."""
        if len(self._taken) == self.size:
            return None
        near = self._neighbours(best) if best is not None and len(self._taken) % 2 else []
        number = next((each for each in near if each not in self._taken), self._random.randrange(self.size))
        while number in self._taken:
            number = (number + 1) % self.size
        self._taken.add(number)
        return number

    def _neighbours(self, number: int) -> list[int]:
        """Return the candidates in which one name has its next or its previous value."""
        found, weight = [], 1
        for count in map(len, self.space.values()):
            found += [number + step * weight for step in (-1, 1) if 0 <= number // weight % count + step < count]
            weight *= count
        return found
