"""The allocation behind another library's array."""


class Storage:
    """One that never moves, and whose library need not hear of writes. `nbytes` is all that holding the array keeps.

    `address` is 0 unless the library has allocated it. Memory that it has only wrapped may be part of a larger array.
    """

    has_graph_pools = False
    """Whether its library sees to the lifetimes of arrays in its own captures, and reuses their memory there."""

    def __init__(self, nbytes: int, address: int = 0) -> None:
        self.nbytes, self._address = nbytes, address

    def bounds(self, ptr: int) -> tuple[int, int] | None:
        """Return the addresses at which the whole allocation round `ptr` starts and ends, if those are known."""
        start, end = self._address, self._address + self.nbytes
        return (start, end) if 0 < start <= ptr <= end else None

    def address_of_empty(self) -> int:
        """Return where the array was cut, if it is empty and its library has exported it as null. Or else 0."""
        return 0

    def check(self) -> None:
        """Raise ValueError if the memory is no longer where it was."""

    def note_change(self) -> None:
        """Tell the library that cudrv writes the array."""
