"""What a module and its kernels share."""

import os
import threading

from cudrv._api import driver, nvrtc
from cudrv._hot.selection import ContextCore, selected_context
from cudrv.compiler import target
from cudrv.compiler.build import Binary, build
from cudrv.compiler.recipe import Recipe
from cudrv.driver.device import Device, thread_capability
from cudrv.driver.image import Image
from cudrv.errors import CompileError, UnavailableError


class Program:
    """A recipe's binary for each architecture, and its image in each context."""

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
        return cls(recipe, arch, {first_arch: build(recipe, first_arch)}, os.urandom(16))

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
        arch = self.fixed_arch or target.for_capability(*device.compute_capability)
        if arch not in self.binaries:
            binary = build(self.recipe, arch)
            if binary.entries != self.first.entries:
                raise CompileError(
                    f"{self.recipe.name} has other kernels or signatures for device {device.index} ({arch}). "
                    "Compile it again with that device selected."
                )
            self.binaries[arch] = binary
        return self.binaries[arch].image


def _arch_of_selected_device() -> str:
    context = selected_context()
    try:
        capability = context.device.compute_capability if context else thread_capability()
    except UnavailableError as error:
        raise UnavailableError(f'{error} To compile without a GPU, give arch=, such as "sm_90".') from error
    return target.for_capability(*capability)
