"""Making PTX loadable by a driver that is older than its compiler."""

import re

from cudrv.bindings import driver, libraries, nvjitlink
from cudrv.compiler import disk_cache, link
from cudrv.compiler.binaries import formats
from cudrv.errors import CompileError, UnavailableError

_VERSION = re.compile(rb"(?m)^(\s*\.version\s+)(\d+)\.(\d+)")


def newest_isa(cuda: tuple[int, int]) -> tuple[int, int]:
    """Return the newest PTX ISA version that a version of CUDA reads."""
    major, minor = cuda
    # CUDA 12.6 brought no new one.
    return major - 4, minor - (major == 12 and minor >= 6)


def relabelled(ptx: bytes) -> bytes:
    """Return `ptx` with the driver's own ISA version. The driver still refuses any instruction that it lacks."""
    return _VERSION.sub(b"\\g<1>%d.%d" % newest_isa(driver.version()), ptx, 1)


def assembled(ptx: bytes, name: str, capability: tuple[int, int]) -> bytes | None:
    """Return machine code from nvJitLink, which a driver of its major version loads. None if it cannot make any."""
    arch = "sm_{}{}".format(*capability)
    # PTX for one chip alone, such as sm_90a, gives code for that alone.
    if target := re.search(rf"\.target\s+({arch}[af])\b".encode(), ptx):
        arch = target[1].decode()
    try:
        if nvjitlink.version()[0] > driver.version()[0]:
            return None
        entry = disk_cache.digest("assembled", link.linker_identity(), arch, ptx) + disk_cache.BINARY
        if (cubin := disk_cache.read(entry)) is None:
            cubin = nvjitlink.link(name, [(name, formats.PTX, ptx)], [f"-arch={arch}", "-no-cache"])[0]
            disk_cache.write(entry, cubin)
    except (CompileError, UnavailableError):
        return None
    return cubin


def explain(image: bytes, name: str, capability: tuple[int, int]) -> str:
    """Say what to do about an image whose PTX could not be made to load."""
    found = _VERSION.search(image)
    has = f"PTX {int(found[2])}.{int(found[3])}" if found else "PTX"
    cuda, target = driver.version(), re.search(rb"\.target\s+sm_(\d+)", image)
    advice = "Compile" if target and divmod(int(target[1]), 10) > capability else "Update the driver, or compile"
    return (
        f"{name} has {has}, which is newer than the {libraries.dotted(newest_isa(cuda))} that a driver for CUDA "
        f"{libraries.dotted(cuda)} reads. {advice} it for sm_{capability[0]}{capability[1]} with CUDA {cuda[0]}"
    )
