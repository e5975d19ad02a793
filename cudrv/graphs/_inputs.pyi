import threading
from collections.abc import Callable, Sequence
from typing import Any

from cudrv.kernels._prepared_launch import PreparedLaunch
from cudrv.kernels._rules import Rule
from cudrv.ordering._access_log import AccessLog

class Slot:
    index: int
    offset: int
    rule: Rule
    alignment: int
    def __init__(self, index: int, offset: int, rule: Rule, alignment: int) -> None: ...

class Node:
    path: tuple[int, ...]
    launch: PreparedLaunch
    values: bytearray
    slots: list[Slot]
    is_stale: bool
    def __init__(
        self, path: tuple[int, ...], launch: PreparedLaunch, values: bytes | bytearray, slots: list[Slot]
    ) -> None: ...
    def set_in_graph(self) -> None: ...

class Inputs:
    captured: tuple[Any, ...]
    nodes: list[Node]
    written: list[bool]
    lock: threading.RLock
    def __init__(
        self,
        captured: tuple[Any, ...],
        written: list[bool],
        alignments: Sequence[int],
        nodes: list[Node],
        shared: list[AccessLog],
        are_tied: bool,
        check_overlaps: Callable[[Sequence[Any]], None],
    ) -> None: ...
    def bind(self, values: tuple[Any, ...]) -> int: ...
    def set_in_executable(self, executable: int) -> None: ...
