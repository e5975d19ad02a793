"""`cudrv info`."""

import functools
import importlib.metadata
import platform
from collections.abc import Callable
from pathlib import Path

import cudrv
from cudrv.bindings import cufft, driver, libraries, nvjitlink, nvrtc, toolkit
from cudrv.bindings.libraries import dotted
from cudrv.compiler import disk_cache, toolchain
from cudrv.devices.device import visible_devices
from cudrv.errors import UnavailableError
from cudrv.sizes import format_size

_LABEL_WIDTH = 15


def _package(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        raise UnavailableError(f"Install the {name} package.") from None


def _toolkit() -> str:
    chosen, reason, _ = toolkit.choice()
    lines = [f"{chosen}, because {reason}"]
    if problems := [*toolkit.machine().misfits(chosen.version[0]), *(f"lacks {part}" for part in chosen.missing)]:
        lines.append(f"It {' and '.join(problems)}. {toolkit.advice()}")
    return "\n".join(lines)


def _linker() -> str:
    found = f"{dotted(nvjitlink.version())}  {nvjitlink.path()}"
    try:
        nvjitlink.require_at_least(nvrtc.version())
    except UnavailableError as error:
        return f"{found}\n{error}"
    return found


def _headers() -> str:
    if folders := toolchain.loaded().header_folders:
        return ", ".join(folders)
    raise UnavailableError(f"Kernels cannot include CUDA's headers. {toolkit.advice()}")


def _driver() -> str:
    version = dotted(driver.version())
    return f"CUDA {version}  {libraries.file_at(driver.function_address('cuInit')) or ''}".rstrip()


def _device(index: int) -> str:
    device = cudrv.Device(index)
    return (
        f"{device.name}, compute capability {dotted(device.compute_capability)}, {format_size(device.total_memory)}, "
        f"{device.attribute('multiprocessor_count')} multiprocessors"
    )


def _show(label: str, describe: Callable[[], str]) -> None:
    try:
        text = describe()
    except UnavailableError as error:
        text = f"missing. {error}"
    print(label.ljust(_LABEL_WIDTH) + text.replace("\n", "\n" + " " * _LABEL_WIDTH))


def run() -> int:
    """Print the versions, libraries and devices. Anything missing is reported, and the status is still 0."""
    _show("cudrv", lambda: f"{cudrv.__version__}  {Path(cudrv.__file__).parent}")
    _show("Python", platform.python_version)
    _show("NumPy", lambda: _package("numpy"))
    _show("cuda.bindings", lambda: _package("cuda-bindings"))
    _show("driver", _driver)
    _show("toolkit", _toolkit)
    _show("NVRTC", lambda: f"{dotted(nvrtc.version())}  {nvrtc.path()}")
    _show("nvJitLink", _linker)
    _show("cuFFT", lambda: f"{dotted(cufft.version())}  {cufft.path()}")
    _show("headers", _headers)
    _show("cache", disk_cache.folder)
    _show("devices", lambda: str(visible_devices()))
    for index in range(cudrv.device_count()):
        _show(f"device {index}", functools.partial(_device, index))
    return 0
