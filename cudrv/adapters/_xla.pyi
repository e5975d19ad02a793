from collections.abc import Callable

checked_launches: dict[int, Callable[[int, int, bytes], None]]
"""What the checked handler calls, by a description's second word, with the device, the stream and the arguments."""

def handler_address(minor_version: int, is_checked: bool) -> int:
    """Return a handler, which will tell XLA that it is written for version 0.`minor_version` of the interface."""

def add_function(key: int, ordinal: int, context: int, function: int) -> None:
    """Have calls whose description starts with `key` launch `function` on XLA's device `ordinal`."""
