"""Beginning and ending captures, and the graphs that they give."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field

from cudrv.sim.abi import Int, Pointer, Size, UInt, serves, store, store_if_wanted
from cudrv.sim.capture import RELAXED, Capture, Graph, Node, UserObject, check_stream, implicit_captures
from cudrv.sim.machine import Context, Machine, Stream, Thread
from cudrv.sim.ordering import Frontier
from cudrv.sim.status import CallError, NotModelledError, Status, require

_NONE, _ACTIVE, _INVALIDATED = range(3)
_NO_DESTRUCTOR_SYNC = _MOVE = 1
_MOST_ROUNDS = 100_000


@dataclass(eq=False)
class Executable(Graph):
    # Each captured stream's nodes run on a stream of their own, so that a missing edge shows as a race.
    branches: dict[Stream, Stream] = field(default_factory=dict)
    last_launch: Frontier = field(default_factory=Frontier)


@serves("cuStreamBeginCapture")
def _begin(thread: Thread, handle: Pointer, mode: Int) -> None:
    begin_capture(thread, thread.stream(handle), mode, None, frozenset())


def begin_capture(thread: Thread, stream: Stream, mode: int, graph: Graph | None, after: frozenset[Node]) -> None:
    require(0 <= mode <= RELAXED)
    require(stream is not stream.context.legacy, Status.STREAM_CAPTURE_UNSUPPORTED)
    require(stream.capture is None, Status.ILLEGAL_STATE)
    graph = graph or Graph(stream.context)
    stream.capture = Capture(graph, handle_of(thread.machine, graph), stream, mode, thread.number, {stream: after})
    thread.machine.captures.append(stream.capture)


def handle_of(machine: Machine, item: Graph | Node) -> int:
    item.handle = item.handle or machine.register(item)
    return item.handle


@serves("cuStreamEndCapture")
def _end(thread: Thread, handle: Pointer, out: Pointer) -> None:
    # A fault does not keep a capture from ending.
    stream = thread.machine.handles.get(handle)
    capture = (stream if isinstance(stream, Stream) else thread.stream(handle)).capture
    if capture is None:
        raise CallError(Status.ILLEGAL_STATE)
    require(not isinstance(stream, Stream) or stream is capture.origin, Status.STREAM_CAPTURE_UNMATCHED)
    require(capture.mode == RELAXED or capture.thread == thread.number, Status.STREAM_CAPTURE_WRONG_THREAD)
    thread.machine.captures.remove(capture)
    for member in capture.tips:
        member.capture = None
    if capture.valid and capture.is_joined():
        store("Q", out, capture.handle)
        return
    _destroy(thread, capture.handle)
    store("Q", out, 0)
    raise CallError(Status.STREAM_CAPTURE_UNJOINED if capture.valid else Status.STREAM_CAPTURE_INVALIDATED)


@serves("cuStreamIsCapturing")
def _is_capturing(thread: Thread, handle: Pointer, out: Pointer) -> None:
    stream = thread.stream(handle)
    require(not implicit_captures(thread.machine.captures, stream), Status.STREAM_CAPTURE_IMPLICIT)
    store("i", out, _NONE if stream.capture is None else _ACTIVE if stream.capture.valid else _INVALIDATED)


@serves("cuStreamGetCaptureInfo", since=11030)
def _capture_info(
    thread: Thread, handle: Pointer, status: Pointer, number: Pointer, graph: Pointer, nodes: Pointer, count: Pointer
) -> None:
    _is_capturing(thread, handle, status)
    if (capture := thread.stream(handle).capture) and capture.valid:
        store_if_wanted("Q", number, capture.number)
        store_if_wanted("Q", graph, capture.handle)
        if nodes:
            tips = [handle_of(thread.machine, node) for node in capture.tips[thread.stream(handle)]]
            capture.listed = listed = (ctypes.c_uint64 * len(tips))(*tips)
            store("Q", nodes, ctypes.addressof(listed))
            store("Q", count, len(tips))


@serves("cuStreamGetCaptureInfo", since=12030)
def _capture_info_with_edges(
    thread: Thread,
    handle: Pointer,
    status: Pointer,
    number: Pointer,
    graph: Pointer,
    nodes: Pointer,
    edges: Pointer,
    count: Pointer,
) -> None:
    _capture_info(thread, handle, status, number, graph, nodes, count)
    store_if_wanted("Q", edges, 0)


def graph_of(thread: Thread, handle: int) -> Graph:
    graph = thread.machine.lookup(handle, Graph, Status.INVALID_VALUE)
    require(not isinstance(graph, Executable), reason="it is an executable graph")
    return graph


@serves("cuGraphGetNodes")
def _count_nodes(thread: Thread, handle: Pointer, nodes: Pointer, count: Pointer) -> None:
    graph = thread.machine.handles.get(handle)
    if nodes or not isinstance(graph, Graph):
        raise NotModelledError("listing a graph's nodes")
    store("Q", count, len(graph.nodes))


@serves("cuGraphDestroy")
def _destroy(thread: Thread, handle: Pointer) -> None:
    graph = graph_of(thread, handle)
    del thread.machine.handles[handle]
    for node in graph.all_nodes():
        thread.machine.handles.pop(node.handle, None)
        thread.machine.handles.pop(node.inner.handle if node.inner else 0, None)
    for user_object in graph.user_objects:
        user_object.release(1)


@serves("cuGraphInstantiateWithFlags")
@serves("cuGraphInstantiate", since=12000)
def _instantiate(thread: Thread, out: Pointer, handle: Pointer, flags: Size) -> None:
    graph, context = graph_of(thread, handle), thread.context()
    if flags:
        raise NotModelledError("flags of an executable graph")
    require(out and context is graph.context, reason="the graph's context is not current")
    executable = Executable(context, graph.copied_nodes(), graph.user_objects.copy())
    for user_object in executable.user_objects:
        user_object.references += 1
    store("Q", out, thread.machine.register(executable))


@serves("cuGraphLaunch")
def _launch(thread: Thread, handle: Pointer, stream_handle: Pointer) -> None:
    machine, stream = thread.machine, thread.work_stream(stream_handle)
    executable = machine.lookup(handle, Executable, Status.INVALID_VALUE)
    check_stream(thread, stream)
    require(stream.context is executable.context, reason="the stream is of another context than the graph")
    # Launches of one graph run one after another.
    stream.join().merge(executable.last_launch)
    _run(machine, executable, executable, stream.frontier, f"graph {handle:#x}")
    stream.publish()
    executable.last_launch = stream.frontier.copy()


def _run(machine: Machine, executable: Executable, graph: Graph, frontier: Frontier, name: str) -> None:
    """Run a graph's nodes after `frontier`, and add them to it."""
    start, ends = frontier.copy(), dict[Node, Frontier]()
    for node in graph.nodes:
        if node.stream not in executable.branches:
            title = f"branch {len(executable.branches) + 1} of {name}"
            executable.branches[node.stream] = Stream(title, graph.context, blocking=False)
        branch = executable.branches[node.stream]
        for before in (start, *(ends[earlier] for earlier in node.after)):
            branch.frontier.merge(before)
        if node.inner is None:
            machine.run(branch, node.name, node.work)
        else:
            for _ in _rounds(machine, node, graph.context):
                _run(machine, executable, node.inner, branch.frontier, name)
        ends[node] = branch.frontier.copy()
        frontier.merge(branch.frontier)


def _rounds(machine: Machine, node: Node, context: Context) -> Iterator[int]:
    """Yield once for each run of a node's inner graph."""
    for count in range(_MOST_ROUNDS if node.is_loop else 1):
        if context.fault is not None or (node.condition and not node.condition.value):
            return
        yield count
    if node.is_loop:
        machine.report(f"a graph's loop has not ended after {_MOST_ROUNDS} rounds")


@serves("cuGraphExecDestroy")
def _destroy_executable(thread: Thread, handle: Pointer) -> None:
    executable = thread.machine.lookup(handle, Executable, Status.INVALID_VALUE)
    del thread.machine.handles[handle]
    _release_when_idle(thread.machine, executable)


def _release_when_idle(machine: Machine, executable: Executable) -> None:
    def release() -> None:
        if all(tick <= timeline.known for timeline, tick in executable.last_launch.ticks.items()):
            machine.after_wait.discard(release)
            for user_object in executable.user_objects:
                user_object.release(1)

    machine.after_wait.add(release)
    release()


@serves("cuUserObjectCreate")
def _create_user_object(
    thread: Thread, out: Pointer, argument: Pointer, destructor: Pointer, references: UInt, flags: UInt
) -> None:
    require(out and destructor and references and flags == _NO_DESTRUCTOR_SYNC)
    store("Q", out, thread.machine.register(UserObject(destructor, argument, references)))


@serves("cuUserObjectRelease")
def _release_user_object(thread: Thread, handle: Pointer, count: UInt) -> None:
    user_object = thread.machine.lookup(handle, UserObject, Status.INVALID_VALUE)
    require(1 <= count <= user_object.references)
    user_object.release(count)


@serves("cuGraphRetainUserObject")
def _retain_user_object(thread: Thread, handle: Pointer, object_handle: Pointer, count: UInt, flags: UInt) -> None:
    graph, user_object = (
        graph_of(thread, handle),
        thread.machine.lookup(object_handle, UserObject, Status.INVALID_VALUE),
    )
    require(count and flags <= _MOVE and user_object.references)
    graph.user_objects += [user_object] * count
    user_object.references += 0 if flags else count
