"""Adding children and conditions to graphs, and changing their kernels' arguments."""

import ctypes

from cudrv.sim.abi import Int, Pointer, Size, UInt, load, serves, store
from cudrv.sim.api.graphs import Executable, begin_capture, graph_of, handle_of
from cudrv.sim.api.launches import kernel_work
from cudrv.sim.capture import Condition, Graph, Node
from cudrv.sim.machine import Thread
from cudrv.sim.status import NotModelledError, Status, require

_CONDITIONAL, _SET_DEPENDENCIES = 13, 1
_BODIES_OFFSET = 32
# Where cuGraphAddNode's caller finds the handle of the last body.
_last_body = ctypes.c_uint64()


def _node(thread: Thread, handle: int) -> Node:
    return thread.machine.lookup(handle, Node, Status.INVALID_VALUE)


def _nodes(thread: Thread, graph: Graph, handles: int, count: int) -> frozenset[Node]:
    nodes = frozenset(_node(thread, handle) for handle in (load(f"{count}Q", handles) if count else ()))
    require(nodes <= set(graph.nodes), reason="a node is of another graph")
    return nodes


def _add(thread: Thread, out: int, graph: Graph, after: frozenset[Node], inner: Graph) -> Node:
    stream = next((node.stream for node in after), graph.context.legacy)
    graph.nodes.append(Node("inner graph", lambda operation: None, stream, after, inner=inner))
    store("Q", out, handle_of(thread.machine, graph.nodes[-1]))
    return graph.nodes[-1]


@serves("cuStreamBeginCaptureToGraph", since=12030)
def _begin_to_graph(
    thread: Thread, stream: Pointer, handle: Pointer, nodes: Pointer, edges: Pointer, count: Size, mode: Int
) -> None:
    graph = graph_of(thread, handle)
    begin_capture(thread, thread.stream(stream), mode, graph, _nodes(thread, graph, nodes, count))


@serves("cuStreamUpdateCaptureDependencies", since=11030)
def _update_tips(thread: Thread, handle: Pointer, nodes: Pointer, count: Size, flags: UInt) -> None:
    stream = thread.stream(handle)
    require(stream.capture, Status.ILLEGAL_STATE)
    if capture := stream.capture:
        kept = frozenset[Node]() if flags == _SET_DEPENDENCIES else capture.tips[stream]
        capture.tips[stream] = kept | _nodes(thread, capture.graph, nodes, count)


@serves("cuStreamUpdateCaptureDependencies", since=12030)
def _update_tips_with_edges(
    thread: Thread, handle: Pointer, nodes: Pointer, edges: Pointer, count: Size, flags: UInt
) -> None:
    _update_tips(thread, handle, nodes, count, flags)


@serves("cuGraphAddChildGraphNode")
def _add_child(thread: Thread, out: Pointer, handle: Pointer, nodes: Pointer, count: Size, child: Pointer) -> None:
    graph, original = graph_of(thread, handle), graph_of(thread, child)
    require(not any(node.condition for node in original.nodes), Status.NOT_SUPPORTED, "the child has a condition")
    _add(thread, out, graph, _nodes(thread, graph, nodes, count), Graph(graph.context, original.copied_nodes()))


@serves("cuGraphChildGraphNodeGetGraph")
def _get_child(thread: Thread, handle: Pointer, out: Pointer) -> None:
    node = _node(thread, handle)
    require(node.inner and not node.condition)
    store("Q", out, handle_of(thread.machine, node.inner) if node.inner else 0)


@serves("cuGraphNodeFindInClone")
def _find_in_clone(thread: Thread, out: Pointer, handle: Pointer, clone: Pointer) -> None:
    found = [node for node in graph_of(thread, clone).nodes if node.original is _node(thread, handle)]
    require(found)
    store("Q", out, handle_of(thread.machine, found[0]))


@serves("cuGraphConditionalHandleCreate", since=12030)
def _create_condition(thread: Thread, out: Pointer, graph: Pointer, context: Pointer, value: UInt, flags: UInt) -> None:
    if value or flags:
        raise NotModelledError("a condition's default value")
    store("Q", out, thread.machine.register(Condition(graph_of(thread, graph))))


@serves("cuGraphAddNode", since=12020)
def _add_node(thread: Thread, out: Pointer, handle: Pointer, nodes: Pointer, count: Size, described: Pointer) -> None:
    graph, (kind, number, form, bodies) = graph_of(thread, handle), load("i12xQiI", described)
    if kind != _CONDITIONAL or form > 1 or bodies != 1:
        raise NotModelledError("adding a node other than an if or a while with one body")
    condition, body = thread.machine.lookup(number, Condition, Status.INVALID_VALUE), Graph(graph.context)
    require(condition.graph is graph, reason="the condition is of another graph")
    node = _add(thread, out, graph, _nodes(thread, graph, nodes, count), body)
    node.condition, node.is_loop, _last_body.value = condition, bool(form), handle_of(thread.machine, body)
    store("Q", described + _BODIES_OFFSET, ctypes.addressof(_last_body))


@serves("cuGraphAddNode", since=12030)
def _add_node_with_edges(
    thread: Thread, out: Pointer, handle: Pointer, nodes: Pointer, edges: Pointer, count: Size, described: Pointer
) -> None:
    _add_node(thread, out, handle, nodes, count, described)


def _set_kernel(thread: Thread, node: Node, described: int) -> None:
    function, *shape, pointers, extra = load("Q7IQQ", described)
    require(node.name.startswith("kernel "), reason="it is no kernel node")
    cooperative = getattr(node.work, "keywords", {}).get("cooperative", False)
    node.name, node.work = kernel_work(thread, function, tuple(shape), pointers, extra, cooperative)


@serves("cuGraphKernelNodeSetParams")
def _set_in_graph(thread: Thread, handle: Pointer, described: Pointer) -> None:
    _set_kernel(thread, _node(thread, handle), described)


@serves("cuGraphExecKernelNodeSetParams")
def _set_in_executable(thread: Thread, executable: Pointer, handle: Pointer, described: Pointer) -> None:
    nodes, original = thread.machine.lookup(executable, Executable, Status.INVALID_VALUE).nodes, _node(thread, handle)
    found = [node for node in nodes if node.original is original]
    require(found, reason="the node is not one of the executable's own")
    _set_kernel(thread, found[0], described)


@serves("cuGraphExecUpdate", since=12000)
def _update(thread: Thread, handle: Pointer, graph: Pointer, result: Pointer) -> None:
    executable, source = thread.machine.lookup(handle, Executable, Status.INVALID_VALUE), graph_of(thread, graph)
    if [node.original for node in executable.nodes] != source.nodes:
        raise NotModelledError("updating an executable from another graph than its own")
    executable.nodes = source.copied_nodes()
    store("3Q", result, 0, 0, 0)
