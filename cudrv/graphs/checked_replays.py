"""Debug mode's checks of a graph's launches, whose tables are filled anew for each replay."""

import contextlib
from collections.abc import Callable
from typing import Any

from cudrv import settings
from cudrv.arrays._array import empty
from cudrv.copies.creation import zeros
from cudrv.copies.memcpy import memcpy_async
from cudrv.graphs._inputs import Inputs, Node
from cudrv.kernels.checked_launch import CheckedLaunch, add_to_capture, checking
from cudrv.ordering.capture_state import Capture
from cudrv.streams._selection import StreamCore

Checked = dict[CheckedLaunch, Node | None]
"""A graph's checked launches, in order, each with its node if it has inputs."""


def replaying(
    checked: Checked, inputs: Inputs | None, values: tuple[Any, ...], stream: StreamCore
) -> contextlib.AbstractContextManager[None]:
    """Make a `with` block that queues one replay, and ends by raising for its first bad access."""
    if not settings.configure().debug:
        # Ctrl-C may have left a table filled.
        for launch in checked:
            if launch.forbidden is not None:
                launch.clear()
        return contextlib.nullcontext()
    _move(checked, inputs, values)
    return checking(list(checked), stream)


def add_copy(
    checked: Checked,
    inputs: Inputs | None,
    values: tuple[Any, ...],
    capture: Capture,
    stream: StreamCore,
    add: Callable[[], dict[Node, Node]],
) -> None:
    """Call `add`, which copies a graph into a capture, and returns the copy of each node.

    All copies of a graph read the same tables, but may have other inputs. So each has tables of its own, which the
    outer graph puts in place before it, and reads back afterwards.
    """
    _move(checked, inputs, values)
    copies = {launch: launch.copy() for launch in checked}
    for launch, copy in copies.items():
        add_to_capture(capture, copy, stream)
        _queue_copy(launch, copy, stream)
    nodes = add()
    for launch, copy in copies.items():
        _queue_copy(copy, launch, stream)
        if not capture.foreign and (node := checked[launch]) is not None:
            capture.checked[copy] = nodes.get(node)
        # Its own graph's next replay may be unchecked, and must find zeros there.
        memcpy_async(launch.table, zeros(len(launch.table), "u1", stream=stream), stream=stream)


def _move(checked: Checked, inputs: Inputs | None, values: tuple[Any, ...]) -> None:
    if inputs is not None:
        with inputs.lock:
            inputs.bind(values)
            for launch, node in checked.items():
                if node is not None:
                    launch.move(bytes(node.values), node.bounds_with(values))


def _queue_copy(target: CheckedLaunch, source: CheckedLaunch, stream: StreamCore) -> None:
    """A graph cannot copy from host to host."""
    between = empty(len(source.table), "u1", stream=stream)
    memcpy_async(between, source.table, stream=stream)
    memcpy_async(target.table, between, stream=stream)
