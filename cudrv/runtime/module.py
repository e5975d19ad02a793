"""Modules, and the calls that compile them."""

import functools
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack, cast

from numpy.typing import DTypeLike

from cudrv._api import driver, nvrtc
from cudrv._hot.selection import ContextCore, resolve_stream, selected_context
from cudrv.compiler import names, target
from cudrv.compiler.build import build
from cudrv.compiler.recipe import Recipe, StrPath
from cudrv.compiler.shipped import shipped_source
from cudrv.driver.device import Device, thread_device
from cudrv.driver.image import Image
from cudrv.errors import CompileError, UnavailableError
from cudrv.runtime.kernel import Kernel
from cudrv.runtime.variables import find_variable, variable_array

if TYPE_CHECKING:
    from cudrv.runtime.array import DeviceArray


class _Images:
    """A recipe's binary for each architecture, and its image in each context."""

    def __init__(self, recipe: Recipe, arch: str | None) -> None:
        self._recipe = recipe
        self._fixed_arch = arch
        first_arch = _arch_of_selected_device() if arch is None else target.checked(arch)
        self.first = build(recipe, first_arch)
        self._binaries = {first_arch: self.first}
        self._images: dict[ContextCore, Image] = {}
        self._lock = threading.RLock()

    def image_in(self, context: ContextCore) -> Image:
        # One image per context, or racing threads would each see their own copy of the module's variables.
        with self._lock:
            if context not in self._images:
                if nvrtc.version()[0] > driver.version()[0]:
                    raise UnavailableError(
                        f"The driver supports CUDA {driver.version()[0]}, and cannot load what NVRTC "
                        f"{nvrtc.version()[0]} compiles. Update it, or install cudrv with its cu12 extra."
                    )
                self._images[context] = Image(context, self._binary_for(context.device))
            return self._images[context]

    def _binary_for(self, device: Device) -> bytes:
        arch = self._fixed_arch or target.for_capability(*device.compute_capability)
        if arch not in self._binaries:
            binary = build(self._recipe, arch)
            if binary.entries != self.first.entries:
                raise CompileError(
                    f"{self._recipe.name} has other kernels or signatures for device {device.index} ({arch}). "
                    "Compile it again with that device selected."
                )
            self._binaries[arch] = binary
        return self._binaries[arch].image


def _arch_of_selected_device() -> str:
    context = selected_context()
    try:
        device = context.device if context else Device(thread_device())
    except UnavailableError as error:
        raise UnavailableError(f'{error} To compile without a GPU, give arch=, such as "sm_90".') from error
    return target.for_capability(*device.compute_capability)


class Module:
    """Compiled kernels, from `cudrv.compile`. It belongs to no context, and loads into each on first use."""

    def __init__(self, recipe: Recipe, arch: str | None) -> None:
        self.name = recipe.name
        self._images = _Images(recipe, arch)
        self._kernels: dict[str, Kernel] = {}

    @property
    def kernel_names(self) -> tuple[str, ...]:
        """The names that `kernel` takes."""
        return tuple(entry.name for entry in self._images.first.entries)

    @property
    def image(self) -> bytes:
        """The cubin, or NUL-terminated PTX for a `compute_` architecture."""
        return self._images.first.image

    @property
    def log(self) -> str:
        """The compiler's warnings."""
        return self._images.first.log

    def kernel(self, name: str) -> Kernel:
        """The kernel with this C++ name: with its namespace, and for a template as `instances` gave it."""
        if name in self._kernels:
            return self._kernels[name]
        wanted = names.canonical(name)
        binary = self._images.first
        for entry in binary.entries:
            if wanted in (names.canonical(entry.name), entry.symbol):
                kernel = self._kernels.setdefault(entry.name, Kernel(entry, self._images.image_in))
                return self._kernels.setdefault(name, kernel)
        if wanted in binary.overloaded:
            raise ValueError(f"{self.name} has several kernels named {name!r}; give each a name of its own")
        raise ValueError(
            f"{self.name} has no kernel {name!r}; it has {', '.join(self.kernel_names) or 'none'}. "
            "A template's instances are named in instances=."
        )

    def variable(self, name: str, dtype: DTypeLike) -> "DeviceArray":
        """A `__constant__` or `__device__` variable of this module in `cudrv.context()`, as a flat array of `dtype`.

        Reads and writes of the array are ordered against the module's launches.
        """
        variable = find_variable(self.name, self._images.first.variables, name)
        stream = resolve_stream(None, None)
        return cast("DeviceArray", variable_array(self._images.image_in(stream.context), variable, dtype, stream))

    def __repr__(self) -> str:
        return f"<cudrv.Module {self.name}: {', '.join(self.kernel_names)}>"


def compile(
    source: str | bytes,
    *,
    name: str | None = None,
    options: Iterable[str] = (),
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[StrPath] = (),
    headers: Mapping[str, str | bytes] | None = None,
    instances: Iterable[str] = (),
    arch: str | None = None,
) -> Module:
    """Compile CUDA C++ with NVRTC.

    `name` is the file name in messages. `options` go to NVRTC, `defines` become macros, and `headers` maps include
    names to their text. `instances` names the template kernels to make, such as "scale<float>". With `arch`, such
    as "sm_90", no GPU is needed; without it, the module is compiled for each device that it runs on.
    """
    recipe = Recipe.of(source, name or "source.cu", options, defines or {}, include_dirs, headers or {}, instances)
    return Module(recipe, arch)


class _CompileArguments(TypedDict, total=False):
    options: Iterable[str]
    defines: Mapping[str, object] | None
    include_dirs: Iterable[StrPath]
    headers: Mapping[str, str | bytes] | None
    instances: Iterable[str]
    arch: str | None


def compile_file(path: StrPath, *, name: str | None = None, **same: Unpack[_CompileArguments]) -> Module:
    """Compile a file, with the arguments of `compile`. Its quoted includes are looked for beside it first."""
    file = Path(path).absolute()
    # NVRTC looks for quoted includes in the folder of the program's name.
    return compile(file.read_bytes(), name=str(file.parent / name if name else file), **same)


@functools.cache
def shipped_module(file: str, *instances: str) -> Module:
    """A module of `kernels_cu/`, compiled on first use."""
    headers = {name: shipped_source(name) for name in ("layout.cuh", "walk.cuh")}
    return compile(shipped_source(file), name=file, headers=headers, instances=instances)
