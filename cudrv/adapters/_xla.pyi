def handler_address(minor_version: int) -> int:
    """Return the handler, which will tell XLA that it is written for version 0.`minor_version` of the interface."""

def add_function(key: int, ordinal: int, context: int, function: int) -> None:
    """Have calls whose description starts with `key` launch `function` on XLA's device `ordinal`."""
