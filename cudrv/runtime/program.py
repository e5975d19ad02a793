"""What a module and its kernels share."""

import os
import threading

from cudrv._api import driver
from cudrv._hot.selection import ContextCore, selected_context
from cudrv.compiler import target, toolchain
from cudrv.compiler.binary import Binary
from cudrv.compiler.cached import obtain
from cudrv.compiler.recipe import Recipe
from cudrv.driver.device import Device, thread_capability
from cudrv.driver.image import Image
from cudrv.errors import CompileError, UnavailableError

LOADED = "loaded"
"""In place of the architecture, for a binary that cudrv did not compile."""


class Program:
    """A recipe's binary for each architecture, and its image in each context."""

    from_cache = False

    def __init__(self, recipe: Recipe, fixed_arch: str | None, binaries: dict[str, Binary], token: bytes) -> None:
        self.recipe = recipe
        self.fixed_arch = fixed_arch
        self.binaries = binaries
        self.first = next(iter(binaries.values()))
        self.token = token
        """The same in every pickle of this program."""
        self._images: dict[ContextCore, Image] = {}
        self._lock = threading.RLock()

    @classmethod
    def compiled(cls, recipe: Recipe, arch: str | None) -> "Program":
        first_arch = _arch_of_selected_device() if arch is None else target.checked(arch)
        # With the headers inside, so that another architecture gets the same text later.
        recipe, binary, from_cache = obtain(recipe, first_arch)
        program = cls(recipe, arch, {first_arch: binary}, os.urandom(16))
        program.from_cache = from_cache
        return program

    @classmethod
    def loaded(cls, name: str, binary: Binary) -> "Program":
        return cls(Recipe(name, b"", (), {}, ()), LOADED, {LOADED: binary}, os.urandom(16))

    def image_in(self, context: ContextCore) -> Image:
        # One image per context, or racing threads would each see their own copy of the module's variables.
        with self._lock:
            if context not in self._images:
                if self.fixed_arch != LOADED:
                    _check_driver()
                self._images[context] = Image(context, self._binary_for(context.device), self.recipe.name)
            return self._images[context]

    def _binary_for(self, device: Device) -> bytes:
        arch = self.fixed_arch or target.for_capability(*device.compute_capability)
        if arch not in self.binaries:
            binary = obtain(self.recipe, arch)[1]
            if _kernels(binary) != _kernels(self.first):
                raise CompileError(
                    f"{self.recipe.name} has other kernels or signatures for device {device.index} ({arch}). "
                    "Compile it again with that device selected."
                )
            self.binaries[arch] = binary
        return self.binaries[arch].image


def _kernels(binary: Binary) -> set[tuple[str, object]]:
    # An older pickle may have them in another order, and a macro's name for one.
    return {(entry.symbol, entry.parameters) for entry in binary.entries}


def _check_driver() -> None:
    supported, compiler = driver.version()[0], toolchain.expected().version[0]
    if compiler > supported:
        raise UnavailableError(
            f"The driver supports CUDA {supported}, and cannot load what NVRTC {compiler} compiles. Update it, or "
            "install cudrv with its cu12 extra."
        )


def _arch_of_selected_device() -> str:
    context = selected_context()
    try:
        capability = context.device.compute_capability if context else thread_capability()
    except UnavailableError as error:
        raise UnavailableError(f'{error} To compile without a GPU, give arch=, such as "sm_90".') from error
    return target.for_capability(*capability)
