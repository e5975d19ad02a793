"""Finding where a capture's launches have its inputs.

Only a kernel's arguments can be replaced later. So while a capture has inputs, their copies and fills are done by
kernels, cuFFT gets copies of them, and `Capture.note` refuses any other use of their memory.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cudrv.arrays._array import ArrayCore, MirrorCore, whole_of
from cudrv.bindings import graphs
from cudrv.errors import ArgumentError, CaptureError
from cudrv.graphs._inputs import Inputs, Node, Slot
from cudrv.graphs.overlaps import borders, contains, shares_memory
from cudrv.interop._foreign_array import is_foreign
from cudrv.interop.operands import Operands
from cudrv.kernels._bounds import bounds_of
from cudrv.kernels._prepared_launch import PreparedLaunch
from cudrv.kernels._rules import Place
from cudrv.kernels.scalar import Scalar
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._timeline import Timeline
from cudrv.ordering.capture_state import Capture
from cudrv.streams._selection import ContextCore

Input = ArrayCore | Scalar


def checked_inputs(given: Iterable[Any], context: ContextCore) -> list[Input]:
    # An array is one input, not a sequence of rows.
    is_one = isinstance(given, Input | MirrorCore | np.ndarray) or is_foreign(given)
    inputs: list[Any] = Operands([given] if is_one else given, None).arrays
    for number, each in enumerate(inputs, 1):
        if not isinstance(each, Input):
            raise TypeError(f"input {number} must be a device array or a cudrv.Scalar, got {type(each).__name__}")
        if isinstance(each, ArrayCore) and each.context is not context:
            raise ValueError(f"input {number} is on {each.context._description}, the graph on {context._description}")
        if isinstance(each, Scalar) and any(each is other for other in inputs[: number - 1]):
            raise ValueError(f"input {number} is a Scalar that is among the inputs already")
    return inputs


class Recorder:
    """The inputs of one capture, and the kernel nodes that have them."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = tuple(inputs)
        self.arrays = {index: each for index, each in enumerate(inputs) if isinstance(each, ArrayCore) and each.size}
        self.scalars = {each for each in inputs if isinstance(each, Scalar)}
        self.nodes: list[Node] = []
        self.neighbours: list[tuple[ArrayCore, bool]] = []
        """Other parts of the inputs' buffers, which stay, each with whether it is written."""
        self._written: set[int] = set()
        self._tied = [
            (first, second)
            for first, second in itertools.combinations(self.arrays, 2)
            if shares_memory(self.arrays[first], self.arrays[second])
        ]

    def launch(self, capture: Capture, launch: PreparedLaunch, timeline: Timeline, least_alignment: int) -> None:
        """Capture a launch. The kernel may rely on its addresses modulo `least_alignment`, whatever their types say."""
        slots, ordered = [], set()
        for place in launch.places:
            if (index := self.index_of(capture, place.value)) is not None:
                self._refuse_if_ambiguous(capture, place.value, index, launch)
                slots.append(_slot(launch, place, index, max(place.rule.alignment, least_alignment)))
            if place.offset is not None and self.order(capture, timeline, place.value, index, place.rule.writes):
                ordered.add(place.use)
        uses = [use for position, use in enumerate(launch.uses) if position not in ordered]
        enqueue, checked = launch.enqueue, None
        if launch.arrays is not None:
            from cudrv.kernels.checked_launch import CheckedLaunch

            checked = CheckedLaunch.of(launch)
            enqueue = functools.partial(checked.enqueue, launch)
        node = enqueue(timeline, uses, lambda: graphs.tips(timeline.handle)[1])
        if slots:
            arrays = [(place.offset, place.value) for place in launch.places if isinstance(place.value, ArrayCore)]
            bounds = {offset: bounds_of(array, array.ptr) for offset, array in arrays if offset is not None}
            self.nodes.append(Node(tuple(node), launch, launch.values, slots, bounds))
        if checked is not None:
            capture.checked[checked] = self.nodes[-1] if slots else None

    def index_of(self, capture: Capture, value: object) -> int | None:
        """Return the position of the input that `value` is, or is a view of."""
        if not isinstance(value, ArrayCore):
            return next((index for index, each in enumerate(self.inputs) if each is value), None)
        if not value.size:
            return self._index_of_empty(value)
        if not capture.is_input(value._accesses):
            return None
        array = whole_of(value)
        touched = [index for index, each in self.arrays.items() if shares_memory(each, array)]
        found = next((index for index in touched if contains(self.arrays[index], array)), None)
        if touched and found is None:
            raise CaptureError(
                f"an array of shape {array.shape} is only partly in input {touched[0] + 1}, so it could not follow "
                "that input's replacements. Make the whole array the input."
            )
        return found

    def _index_of_empty(self, view: ArrayCore) -> int | None:
        """An empty view follows the input that it lies in or next to, since a kernel may take it as a range's end."""
        for index, each in enumerate(self.inputs):
            if each is view:
                return index
        buffer = view._accesses.history()
        near = [at for at, each in self.arrays.items() if each._accesses.history() is buffer and borders(each, view)]
        if any(pair not in self._tied for pair in itertools.combinations(near, 2)):
            raise CaptureError(
                f"an empty view touches inputs {near[0] + 1} and {near[-1] + 1}, and could follow either. Make it an "
                "input of its own."
            )
        return near[0] if near else None

    def _refuse_if_ambiguous(self, capture: Capture, view: object, index: int, launch: PreparedLaunch) -> None:
        """An empty view at an input's edge may as well be the end of the launch's array on the other side."""
        if not isinstance(view, ArrayCore) or view.size or view is self.inputs[index]:
            return
        for other in (place.value for place in launch.places):
            is_near = isinstance(other, ArrayCore) and other.size and borders(other, view)
            if is_near and self.index_of(capture, other) is None:
                raise CaptureError(
                    f"an empty view touches input {index + 1} and an array that is no input, and could belong to "
                    "either. Make the whole array the input."
                )

    def order(self, capture: Capture, timeline: Timeline, value: object, index: int | None, writes: bool) -> bool:
        """Order a use of an array in an input's buffer within the capture. Return False for any other value."""
        if not isinstance(value, ArrayCore) or not capture.is_input(value._accesses):
            return False
        if index is None:
            self.neighbours.append((whole_of(value), writes))
        elif writes:
            self._written.add(index)
        capture.order(timeline, value._accesses, writes)
        return True

    def finish(self, fixed: dict[AccessLog, bool]) -> Inputs:
        """`fixed` has all that the graph uses outside its inputs' buffers, each with whether it writes."""
        alignments = [1] * len(self.inputs)
        for slot in (slot for node in self.nodes for slot in node.slots):
            alignments[slot.index] = math.lcm(alignments[slot.index], slot.alignment)
        written = [index in self._written for index in range(len(self.inputs))]
        shared = [*fixed, *(array._accesses for array, _ in self.neighbours)]
        check = _OverlapCheck(self.arrays, self._written, self._tied, fixed, self.neighbours)
        return Inputs(self.inputs, written, alignments, self.nodes, shared, bool(self._tied), check)


def _slot(launch: PreparedLaunch, place: Place, index: int, alignment: int) -> Slot:
    if place.offset is None:
        raise CaptureError(
            f"{launch.packer.display_name}: input {index + 1} is inside a list or a bit field, where the graph could "
            "not replace it. Pass it as an argument or as a struct's ordinary field."
        )
    return Slot(index, place.offset, place.rule, alignment)


class _OverlapCheck:
    """Refuses new inputs that overlap otherwise than the captured ones, which the order of the nodes rests on."""

    def __init__(
        self,
        arrays: dict[int, ArrayCore],
        written: set[int],
        tied: list[tuple[int, int]],
        fixed: dict[AccessLog, bool],
        neighbours: list[tuple[ArrayCore, bool]],
    ) -> None:
        self._indices, self._written, self._fixed, self._neighbours = list(arrays), written, fixed, neighbours
        self._distances = {(first, second): arrays[second].ptr - arrays[first].ptr for first, second in tied}

    def __call__(self, values: Sequence[ArrayCore]) -> None:
        for (first, second), distance in self._distances.items():
            if values[second].ptr - values[first].ptr != distance:
                raise ArgumentError(
                    f"graph, inputs {first + 1} and {second + 1}: they overlapped when captured, and must do so in the "
                    "same way now"
                )
        buffers: dict[AccessLog, list[int]] = {}
        for index in self._indices:
            buffers.setdefault(values[index]._accesses.history(), []).append(index)
        for pair in (pair for indices in buffers.values() for pair in itertools.combinations(indices, 2)):
            first, second = pair
            if pair not in self._distances and self._written & {*pair} and shares_memory(values[first], values[second]):
                raise ArgumentError(
                    f"graph, inputs {first + 1} and {second + 1}: they overlap and one is written, but they were "
                    "apart when captured"
                )
        for accesses, writes in self._fixed.items():
            self._refuse(buffers.get(accesses.history(), []), writes)
        for array, writes in self._neighbours:
            self._refuse([index for index in self._indices if shares_memory(values[index], array)], writes)

    def _refuse(self, indices: list[int], writes: bool) -> None:
        for index in indices:
            if writes or index in self._written:
                raise ArgumentError(
                    f"graph, input {index + 1}: it is in a buffer that the graph also uses by itself, and one of the "
                    "two is written. Pass its .copy(), or make that buffer an input too."
                )
