"""The served C functions, by family. Importing a family registers its handlers."""

from collections import Counter

from cudrv.sim.api import (
    contexts,
    copies,
    cufft,
    descriptors,
    devices,
    graph_nodes,
    graphs,
    launches,
    memory,
    modules,
    nvml,
    pitched,
    pools,
    streams,
    virtual_memory,
)
from cudrv.sim.capture import Graph
from cudrv.sim.machine import Context, Machine, Stream
from cudrv.sim.memory import Kind
from cudrv.sim.textures import Texture

__all__ = [
    "contexts",
    "copies",
    "count_handles",
    "cufft",
    "descriptors",
    "devices",
    "graph_nodes",
    "graphs",
    "launches",
    "memory",
    "modules",
    "nvml",
    "pitched",
    "pools",
    "streams",
    "virtual_memory",
]


def count_handles(machine: Machine) -> dict[str, int]:
    handles = Counter(type(item) for item in machine.handles.values())
    allocations = Counter(allocation.kind for allocation in machine.memory.live.values())
    counts = {
        "streams": handles[Stream],
        "events": handles[streams.Event],
        "modules": handles[modules.Module],
        "allocations": allocations[Kind.DEVICE] + allocations[Kind.POOL] + allocations[Kind.MAPPED],
        "host_allocations": allocations[Kind.PINNED],
        "pools": handles[pools.Pool] - len(machine.default_pools),
        "plans": len(machine.plans),
        "contexts": handles[Context] - sum(device.primary is not None for device in machine.devices),
    }
    # Left out at zero, for programs that compare the whole of this with the other kinds.
    rare = {"graphs": handles[Graph] + handles[graphs.Executable], "textures": handles[Texture]}
    return counts | {name: count for name, count in rare.items() if count}
