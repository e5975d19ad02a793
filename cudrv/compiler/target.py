"""Which architecture to compile for."""

from collections.abc import Iterable, Sequence

from cudrv.bindings import libraries
from cudrv.compiler import disk_cache, toolchain
from cudrv.errors import UnavailableError

_ONLY_IN_CUDA_12 = ("50", "52", "53", "60", "61", "62", "70", "72")
# CUDA 13 calls this one 110, so its drivers need not read PTX for it.
_RENAMED = 101
_BLACKWELL = ("100", "103", "110", "120", "121")


def for_capability(major: int, minor: int) -> str:
    """Machine code where NVRTC has it, else PTX for the nearest older architecture, which the driver compiles.

    Machine code is preferred because a driver loads it from a newer NVRTC, and refuses that NVRTC's PTX.
    """
    wanted = 10 * major + minor
    compiler = toolchain.expected()
    known = compiler.architectures
    if wanted in known:
        return f"sm_{wanted}"
    older = [architecture for architecture in known if architecture < wanted and architecture != _RENAMED]
    if not older:
        from cudrv.bindings import toolkit

        cure = toolkit.advice(major=12) if compiler.version[0] > 12 else "This GPU is too old for cudrv."
        raise UnavailableError(
            f"NVRTC {libraries.dotted(compiler.version)} does not compile for compute capability {major}.{minor}; "
            f"its oldest is {min(known) / 10}. {cure}"
        )
    return f"compute_{max(older)}"


def checked(arch: str) -> str:
    """`arch`, if NVRTC knows it."""
    known = toolchain.expected().architectures
    kind, _, number = arch.partition("_") if isinstance(arch, str) else ("", "", "")
    if kind not in ("sm", "compute") or (number[:-1] if number[-1:].islower() else number) not in map(str, known):
        listed = ", ".join(f"sm_{architecture}" for architecture in known)
        raise ValueError(f"arch must be one of {listed}, or its compute_ form for PTX; got {arch!r}{_cure(number)}")
    return arch


def _cure(number: str) -> str:
    """Return the end of a message about a real architecture that only another NVRTC knows."""
    from cudrv.bindings import toolkit

    if number in _ONLY_IN_CUDA_12:
        return f". Only CUDA 12 has that one, so set {toolkit.VARIABLE}=12."
    if number.rstrip("af") in _BLACKWELL:
        return f". That one needs a newer NVRTC. {toolkit.advice(newer=True)}"
    return ""


def among(listed: Sequence[str], own: str | None) -> str:
    """Choose from the architectures that nvcc's options list, for a device whose `own` is None if there is no GPU.

    As in a program from nvcc, a device runs its own machine code, or else the newest PTX that is not too new for it.
    """
    known = [arch for arch in listed if _number(arch) in toolchain.expected().architectures]
    if own is None:
        return checked(min(known or listed, key=lambda arch: arch.startswith("compute_")))
    if same := [arch for arch in known if _number(arch) == _number(own)]:
        return "sm_" + max(arch.partition("_")[2] for arch in same)
    older = [_number(arch) for arch in known if _number(arch) < _number(own) and arch[-1].isdigit()]
    return f"compute_{max(older)}" if older else own


def best_first(archs: Iterable[str]) -> list[str]:
    """Sort architectures as a loader tries them: machine code before PTX, and each from the newest."""
    return sorted(archs, key=lambda arch: (arch.startswith("sm_"), _number(arch), arch[-1] == "a", arch), reverse=True)


def runnable(archs: Iterable[str], capability: tuple[int, int]) -> list[str]:
    """Return the architectures whose code a device can run, the best first."""

    def runs(arch: str) -> bool:
        own = divmod(_number(arch), 10)
        if arch.endswith("a"):
            return own == capability
        is_portable = arch.startswith("compute_") and arch[-1].isdigit()
        return own <= capability and (is_portable or own[0] == capability[0])

    return best_first(filter(runs, archs))


def ptx_for_later(archs: Iterable[str]) -> str | None:
    """Return the newest PTX form of some architectures that later GPUs can run, if there is one."""
    numbers = [_number(arch) for arch in archs if arch[-1].isdigit() and _number(arch) != _RENAMED]
    return f"compute_{max(numbers)}" if numbers else None


def _number(arch: str) -> int:
    return int(arch.partition("_")[2].rstrip("abcdefghijklmnopqrstuvwxyz"))


def common_capability() -> tuple[int, int] | None:
    """The compute capability that all the machine's GPUs have, found without starting the driver.

    NVML takes longer than a cache hit, so its answer is kept until the machine or its device files change.
    """
    machine = toolchain.machine_identity()
    name = disk_cache.digest("capability", machine or "") + disk_cache.PROBE_RESULT
    if machine and (known := disk_cache.read(name)):
        return known[0], known[1]
    from cudrv.bindings import nvml

    if len(found := nvml.compute_capabilities()) != 1:
        return None
    (capability,) = found
    if machine:
        disk_cache.write(name, bytes(capability))
    return capability
