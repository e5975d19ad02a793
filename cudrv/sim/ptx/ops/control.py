"""Branches, calls, and the ends of threads."""

from cudrv.sim.ptx.code import Branch, Call, Return, Step, Switch
from cudrv.sim.ptx.operands import Site, decodes, parts
from cudrv.sim.ptx.syntax import Register, Variable
from cudrv.sim.ptx.system_calls import SYSTEM_CALLS
from cudrv.sim.ptx.threads import Group
from cudrv.sim.ptx.types import PRED, U32, U64
from cudrv.sim.status import Status


@decodes("bra")
def _branch(site: Site) -> Branch:
    site.take("uni")
    guard = site.instruction.guard
    return Branch(site.label(site.operands[0]), site.reader(guard, PRED) if guard else None)


@decodes("brx")
def _indexed_branch(site: Site) -> Switch:
    site.need("idx")
    site.take("uni")
    targets = [site.label(name) for name in site.label(site.operands[1]).targets]
    return Switch(targets, site.reader(site.operands[0], U32))


@decodes("ret", "exit")
def _return(site: Site) -> Return:
    site.take("uni")
    return Return(ends_thread=site.name == "exit" or site.function.is_kernel)


@decodes("call")
def _call(site: Site) -> Call | Step:
    site.take("uni")
    given_back, name, *rest = site.operands if site.operands[0][0] == "(" else ["()", *site.operands]
    results = [site.named(text, Variable) for text in parts(given_back)]
    arguments = [site.named(text, Variable) for text in parts(rest[0])] if rest and rest[0][0] == "(" else []
    if name in site.program.functions:
        return Call(site.program.functions[name], arguments, results)
    if isinstance(site.instruction.scope.find(name), Register):
        return Call(site.reader(name, U64), arguments, results)
    if name not in SYSTEM_CALLS:
        raise site.refuse(f"the external function {name}")
    return lambda group: SYSTEM_CALLS[name](group, arguments, results)


@decodes("trap", "brkpt")
def _trap(site: Site) -> Step:
    def step(group: Group) -> None:
        raise group.batch.fault(Status.LAUNCH_FAILED, group.lanes[0], f"executes `{site.name}`")

    return step


@decodes("griddepcontrol")
def _grid_dependency(site: Site) -> Step:
    """A stream's kernels never overlap here."""
    site.need("wait", "launch_dependents")
    return lambda group: None


@decodes("nanosleep")
def _sleep(site: Site) -> Step:
    read = site.reader(site.operands[0], site.take_type("u32"))

    def step(group: Group) -> None:
        group.batch.pass_time(min(int(read(group).max()), 1_000_000))

    return step
