"""Launching a graph inside another capture, which takes a copy of its nodes."""

from collections.abc import Callable
from typing import Any

from cudrv.arrays._array import ArrayCore
from cudrv.bindings import graphs
from cudrv.copies.mirrored import Mirrored
from cudrv.errors import CaptureError
from cudrv.graphs._inputs import Inputs, Node, Slot
from cudrv.graphs.recorder import Recorder
from cudrv.interop.operands import MirrorUse
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._timeline import Timeline
from cudrv.ordering.capture_state import Capture

Uses = list[tuple[AccessLog, bool]]


def add_mirror(capture: Capture, mirror: Mirrored, use: MirrorUse) -> None:
    """Have the outer graph use the inner one's array as a mirror's device side."""
    if capture.mirrors.setdefault(mirror, MirrorUse(use.array, False, False)).array is not use.array:
        raise CaptureError("this graph has another array for a Mirrored than the capture has. Capture it again.")


def add_with_inputs(
    capture: Capture, timeline: Timeline, inputs: Inputs, values: tuple[Any, ...], add: Callable[[Uses], int]
) -> dict[Node, Node]:
    """Capture a graph with `values` for its inputs. `add(uses)` adds its copy, and returns the child node.

    A value may in turn be an input of the outer capture. Return the copy of each node.
    """
    recorder: Recorder = capture.recorder or Recorder(())
    with inputs.lock:
        inputs.bind(values)
        outer = [recorder.index_of(capture, value) for value in values]
        uses = [
            (value._accesses, writes)
            for value, index, writes in zip(values, outer, inputs.written, strict=True)
            if isinstance(value, ArrayCore) and not recorder.order(capture, timeline, value, index, writes)
        ]
        child, copies = add(uses), {}
        for node in inputs.nodes:
            slots = [
                Slot(index, slot.offset, slot.rule, slot.alignment)
                for slot in node.slots
                if (index := outer[slot.index]) is not None
            ]
            copy = copies[node] = Node(
                graphs.path_in_child(child, node.path), node.launch, node.values, slots, node.bounds_with(values)
            )
            copy.set_in_graph()
            if slots:
                recorder.nodes.append(copy)
    return copies
