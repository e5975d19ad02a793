"""The driver's calls that add to a graph while it is being captured. The stream's context must be current."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

from cudrv.bindings import driver
from cudrv.errors import UnavailableError

# Each function is asked for in the form that it had when it came.
_WITH_ADD_NODE, _WITH_CONDITIONS = 12020, 12030
_CONDITIONAL_NODE, _SET_DEPENDENCIES, _RELAXED = 13, 1, 2


class _ConditionalNode(ctypes.Structure):
    """A CUgraphNodeParams."""

    _fields_ = (
        ("kind", c_int * 4),
        ("handle", c_uint64),
        ("is_loop", c_int),
        ("body_count", c_uint),
        ("bodies", ctypes.POINTER(c_uint64)),
        ("context", c_void_p),
        ("unused", c_uint64 * 26),
    )


def _array(nodes: Sequence[int]) -> "ctypes.Array[c_uint64] | None":
    return (c_uint64 * len(nodes))(*nodes) if nodes else None


def tips(stream: int) -> tuple[int, list[int]]:
    """Return the graph that a stream is captured into, and the nodes that its next one would follow."""
    status, graph, nodes, count = c_int(), c_uint64(), ctypes.POINTER(c_uint64)(), c_size_t()
    results = byref(status), None, byref(graph), byref(nodes), byref(count)
    driver.call_as_in_cuda_12("cuStreamGetCaptureInfo", c_void_p(stream), *results)
    return graph.value, nodes[: count.value]


def add_child(stream: int, child: int) -> int:
    """Capture a copy of the graph `child` on a stream, and return its node."""
    (graph, after), node = tips(stream), c_uint64()
    arguments = c_void_p(graph), _array(after), c_size_t(len(after)), c_void_p(child)
    driver.call_as_in_cuda_12("cuGraphAddChildGraphNode", byref(node), *arguments)
    new_tip = byref(node), c_size_t(1), c_uint(_SET_DEPENDENCIES)
    driver.call_as_in_cuda_12("cuStreamUpdateCaptureDependencies", c_void_p(stream), *new_tip)
    return node.value


def path_in_child(child: int, path: Sequence[int]) -> tuple[int, ...]:
    """Find the copy of a node in the node `child`. A path lists the child nodes round a node, and then that node."""
    found = [child]
    for node in path:
        found.append(
            driver.query("cuGraphNodeFindInClone", node, driver.query("cuGraphChildGraphNodeGetGraph", found[-1]))
        )
    return tuple(found)


def create_condition(stream: int, context: int) -> int:
    """Return the handle of a new condition in the graph that a stream is captured into."""
    if driver.version() < (12, 4):
        raise UnavailableError("when and repeat_while need NVIDIA's driver 550 or later. Update the driver.")
    handle, graph = c_uint64(), c_void_p(tips(stream)[0])
    arguments = byref(handle), graph, c_void_p(context), c_uint(0), c_uint(0)
    driver.call_as_in_cuda_12("cuGraphConditionalHandleCreate", *arguments, version=_WITH_CONDITIONS)
    return handle.value


def add_conditional(stream: int, context: int, condition: int, is_loop: bool) -> tuple[int, int, int]:
    """Add a node after a stream's captured work. Return its graph, the node, and the empty graph that is its body."""
    (graph, after), node = tips(stream), c_uint64()
    described = _ConditionalNode((_CONDITIONAL_NODE,), condition, is_loop, 1, None, context)
    arguments = byref(node), c_void_p(graph), _array(after), c_size_t(len(after)), byref(described)
    driver.call_as_in_cuda_12("cuGraphAddNode", *arguments, version=_WITH_ADD_NODE)
    return graph, node.value, described.bodies[0]


def resume_capture(stream: int, graph: int, after: Sequence[int]) -> None:
    """Capture a stream into `graph`, after some of that one's nodes."""
    arguments = c_void_p(stream), c_void_p(graph), _array(after), None, c_size_t(len(after)), c_int(_RELAXED)
    driver.call_as_in_cuda_12("cuStreamBeginCaptureToGraph", *arguments, version=_WITH_CONDITIONS)


def update(executable: int, graph: int) -> None:
    """Give an executable the parameters that its graph's nodes have now."""
    result = (c_uint64 * 3)()
    driver.call_as_in_cuda_12("cuGraphExecUpdate", c_void_p(executable), c_void_p(graph), result)
