"""The allocation behind another library's array."""


class Storage:
    """One that never moves, and whose library need not hear of writes. `nbytes` is all that holding the array keeps."""

    has_graph_pools = False
    """Whether its library sees to the lifetimes of arrays in its own captures, and reuses their memory there."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes

    def check(self) -> None:
        """Raise ValueError if the memory is no longer where it was."""

    def note_change(self) -> None:
        """Tell the library that cudrv writes the array."""
