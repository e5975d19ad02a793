"""Which architecture to compile for."""

import re

from cudrv._api import nvrtc
from cudrv.errors import UnavailableError


def for_capability(major: int, minor: int) -> str:
    """Machine code where NVRTC has it, else PTX for the nearest older architecture, which the driver compiles.

    Machine code is preferred because a driver loads it from a newer NVRTC, and refuses that NVRTC's PTX.
    """
    wanted = 10 * major + minor
    known = nvrtc.architectures()
    if wanted in known:
        return f"sm_{wanted}"
    older = [architecture for architecture in known if architecture < wanted]
    if not older:
        raise UnavailableError(
            f"NVRTC {'.'.join(map(str, nvrtc.version()))} does not compile for compute capability {major}.{minor}; "
            f"its oldest is {min(known) / 10}. For older GPUs, install cudrv with its cu12 extra."
        )
    return f"compute_{max(older)}"


def checked(arch: str) -> str:
    """`arch`, if NVRTC knows it."""
    match = re.fullmatch(r"(?:sm|compute)_(\d+)[a-z]?", arch) if isinstance(arch, str) else None
    if not match or int(match[1]) not in nvrtc.architectures():
        known = ", ".join(f"sm_{architecture}" for architecture in nvrtc.architectures())
        raise ValueError(f"arch must be one of {known}, or its compute_ form for PTX; got {arch!r}")
    return arch
