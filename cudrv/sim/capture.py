"""Stream capture: the graph that it builds, and the calls that invalidate it."""

from __future__ import annotations

import ctypes
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

from cudrv.sim.status import CallError, Status, require

if TYPE_CHECKING:
    from cudrv.sim.machine import Context, Operation, Stream, Thread

GLOBAL, THREAD_LOCAL, RELAXED = range(3)

# Barred unless the thread is in relaxed mode.
_UNSAFE = frozenset(
    {
        *("cuMemAlloc", "cuMemFree", "cuMemHostAlloc", "cuMemAllocHost", "cuMemFreeHost"),
        *("cuMemAllocAsync", "cuMemAllocFromPoolAsync", "cuMemFreeAsync", "cuMemPoolTrimTo"),
        *("cuModuleLoadData", "cuModuleUnload", "cufftDestroy"),
        *("cuMemcpy", "cuMemcpyHtoD", "cuMemcpyDtoH", "cuMemcpyDtoD"),
        *("cuStreamQuery", "cuStreamSynchronize", "cuEventQuery", "cuEventSynchronize"),
    }
)


@dataclass(eq=False)
class Node:
    name: str
    work: Callable[[Operation], None]
    stream: Stream
    after: frozenset[Node]
    handle: int = 0
    inner: Graph | None = None
    """A child graph, or the body of `condition`. Such a node has no work of its own."""
    condition: Condition | None = None
    is_loop: bool = False
    original: Node | None = None
    """The node that this is a copy of."""


@dataclass(eq=False)
class Condition:
    graph: Graph
    value: int = 0

    def set(self, value: int) -> None:
        self.value = value


@dataclass(eq=False)
class UserObject:
    destructor: int
    argument: int
    references: int

    def release(self, count: int) -> None:
        self.references -= count
        if not self.references:
            # With the GIL held, as it is throughout a call.
            ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(self.destructor)(self.argument)


@dataclass(eq=False)
class Graph:
    context: Context
    nodes: list[Node] = field(default_factory=list)
    user_objects: list[UserObject] = field(default_factory=list)
    """One item for each reference."""
    handle: int = 0

    def copied_nodes(self) -> list[Node]:
        copies: dict[Node, Node] = {}
        for node in self.nodes:
            inner = node.inner and Graph(self.context, node.inner.copied_nodes())
            after = frozenset(copies[earlier] for earlier in node.after)
            copies[node] = dataclasses.replace(node, after=after, handle=0, inner=inner, original=node)
        return list(copies.values())

    def all_nodes(self) -> Iterator[Node]:
        """With those of its children and bodies."""
        for node in self.nodes:
            yield node
            yield from node.inner.all_nodes() if node.inner else ()


@dataclass(eq=False)
class Capture:
    """`tips` has each stream of the capture, with the nodes that its next one would follow."""

    graph: Graph
    handle: int
    origin: Stream
    mode: int
    thread: int
    tips: dict[Stream, frozenset[Node]]
    valid: bool = True
    number: int = field(default_factory=itertools.count(1).__next__)
    listed: object = None
    """The array of nodes that the last query of the capture pointed to."""

    def add(self, stream: Stream, name: str, work: Callable[[Operation], None]) -> None:
        require(self.valid, Status.STREAM_CAPTURE_INVALIDATED)
        node = Node(name, work, stream, self.tips[stream])
        self.graph.nodes.append(node)
        self.tips[stream] = frozenset({node})

    def is_joined(self) -> bool:
        reached = set(self.tips[self.origin])
        for node in reversed(self.graph.nodes):
            if node in reached:
                reached |= node.after
        return all(tips <= reached for tips in self.tips.values())


def invalidate(captures: Iterable[Capture], status: Status, reason: str) -> NoReturn:
    for capture in captures:
        capture.valid = False
    raise CallError(status, reason)


def check_mode(thread: Thread) -> None:
    """Refuse a call that the thread's capture mode bars."""
    if thread.call in _UNSAFE and thread.capture_mode != RELAXED:
        barring = [
            capture
            for capture in thread.machine.captures
            if (capture.mode != RELAXED and capture.thread == thread.number)
            or capture.mode == thread.capture_mode == GLOBAL
        ]
        if barring:
            invalidate(barring, Status.STREAM_CAPTURE_UNSUPPORTED, "a capture is open, and the thread is not relaxed")


def check_context(thread: Thread, context: Context) -> None:
    """Refuse a call on a whole context, which no mode allows."""
    if captures := [capture for capture in thread.machine.captures if capture.graph.context is context]:
        invalidate(captures, Status.STREAM_CAPTURE_UNSUPPORTED, "a stream of the context is being captured")


def check_stream(thread: Thread, stream: Stream) -> None:
    """Refuse a call that cannot be captured."""
    if stream.capture is not None:
        invalidate([stream.capture], Status.STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured")
    check_legacy(thread.machine.captures, stream)


def implicit_captures(captures: list[Capture], stream: Stream) -> list[Capture]:
    """Those that `stream` would have to wait for, because it is the legacy one and they have blocking streams."""
    return [
        capture
        for capture in captures
        if stream is capture.graph.context.legacy and any(member.blocking for member in capture.tips)
    ]


def check_legacy(captures: list[Capture], stream: Stream) -> None:
    if implicit := implicit_captures(captures, stream):
        invalidate(implicit, Status.STREAM_CAPTURE_IMPLICIT, "a blocking stream is being captured")
