"""`Program`: the binaries and loaded modules that a `Module` and its kernels share."""

import os
import re
from collections.abc import Sequence

from cudrv.bindings import driver
from cudrv.compiler import target, toolchain
from cudrv.compiler.binaries.binary import Binary
from cudrv.compiler.cached import compile_cached
from cudrv.compiler.request import POINTER_TO, CompileRequest, Wanted
from cudrv.compiler.types import symbols
from cudrv.compiler.types.ctype import CType, are_compatible
from cudrv.devices.device import Device, thread_device
from cudrv.errors import CompileError, DriverError, UnavailableError
from cudrv.interrupts import new_lock
from cudrv.kernels.loaded_module import LoadedModule
from cudrv.kernels.variable_values import Change
from cudrv.streams._selection import ContextCore, resolve_context, selected_context

LOADED = "loaded"
"""In place of the architecture, for a program that has no source: a bundle, or a binary that cudrv did not compile."""
# The driver finds the image invalid, or finds no code in it for the device.
_NOT_FOR_DEVICE = (200, 209)


class Program:
    """One compile request, with its binary for each architecture and its `LoadedModule` in each context."""

    from_cache = False

    def __init__(
        self, request: CompileRequest, fixed_arch: str | None, binaries: dict[str, Binary], token: bytes
    ) -> None:
        self.request = request
        self.fixed_arch = fixed_arch
        self.binaries = binaries
        self.first = next(iter(binaries.values()))
        self.token = token
        """Identifies this program in all its pickles."""
        self.later: dict[Wanted, Program] = {}
        """The instances that were compiled afterwards."""
        self.starting_values: dict[str, Change] = {}
        """What a pickle has set variables to, by their symbols."""
        self._images: dict[ContextCore, tuple[LoadedModule, dict[str, str]]] = {}
        self._lock = new_lock()

    @classmethod
    def compiled(cls, request: CompileRequest, arch: str | None) -> "Program":
        first_arch = _arch_of_selected_device() if arch is None else target.checked(arch)
        request, binary, from_cache = compile_cached(request, first_arch)
        program = cls(request, arch, {first_arch: binary}, os.urandom(16))
        program.from_cache = from_cache
        return program

    @classmethod
    def loaded(cls, name: str, binaries: dict[str, Binary]) -> "Program":
        return cls(CompileRequest(name, b"", (), {}), LOADED, binaries, os.urandom(16))

    def with_only(self, wanted: Wanted) -> "Program":
        """Compile the same source into another program, which has only the wanted instances."""
        if wanted not in self.later:
            arch = next(iter(self.binaries))
            request, binary, _ = compile_cached(self.request._replace(instances=(), wanted=wanted), arch)
            self.later.setdefault(wanted, Program(request, self.fixed_arch, {arch: binary}, os.urandom(16)))
        return self.later[wanted]

    def add_instance(self, name: str) -> bool:
        """Compile this program again with one more instance. Return False if it is too late, as it has been loaded."""
        with self._lock:
            if self._images:
                return False
            arch = next(iter(self.binaries))
            request, binary, _ = compile_cached(self.request._replace(instances=(*self.request.instances, name)), arch)
            self.request, self.binaries, self.first = request, {arch: binary}, binary
            return True

    def with_line_information(self, binary: Binary, symbol: str) -> tuple[Binary, str] | None:
        """Compile one of its binaries again with line information. Return that, and a symbol's form in it."""
        arch = next((arch for arch, each in self.binaries.copy().items() if each is binary), LOADED)
        if arch == LOADED or not self.request.source:
            return None
        request = self.request._replace(options=(*self.request.options, "--generate-line-info"))
        binary = compile_cached(request, arch).binary
        return binary, _by_stable_symbol(binary).get(symbols.stable(symbol), symbol)

    def is_loaded(self) -> bool:
        return bool(self._images)

    def has_variables(self) -> bool:
        """Return True if two users of this program could see each other's values."""
        return bool(self.first.variables)

    def variable_changes(self) -> dict[str, Change]:
        """Return the current values in `cudrv.context()`, or else in the one context where it is loaded."""
        images = {context: image for context, (image, _) in self._images.copy().items() if context._raw.exists()}
        if not images or not self.has_variables():
            return self.starting_values
        if len(images) == 1:
            return images.popitem()[1].changes()
        return self.image_in(resolve_context(None)).changes()

    def image_in(self, context: ContextCore) -> LoadedModule:
        return self._loaded_in(context)[0]

    def symbol_in(self, context: ContextCore, symbol: str) -> str:
        """Return a kernel's or a variable's symbol in this context. Private ones change with each compilation."""
        return self._loaded_in(context)[1].get(symbols.stable(symbol), symbol)

    def _loaded_in(self, context: ContextCore) -> tuple[LoadedModule, dict[str, str]]:
        # Load once per context, or racing threads would each see their own copy of the module's variables.
        with self._lock:
            if context not in self._images:
                self._images = {each: image for each, image in self._images.items() if not each._raw.closed}
                image = self._load(context)
                exact = _by_stable_symbol(image.binary)
                for symbol, change in self.starting_values.items():
                    self.check_variable(symbols.from_symbol(symbol) or symbol, context.device)
                    image.apply(exact.get(symbols.stable(symbol), symbol), change)
                self._images[context] = image, exact
            return self._images[context]

    def _load(self, context: ContextCore) -> LoadedModule:
        if self.fixed_arch != LOADED:
            _check_driver()
        if self.fixed_arch != LOADED or LOADED in self.binaries:
            return LoadedModule(context, self._binary_for(context.device), self.request.name)
        capability, refusal = context.device.compute_capability, None
        for arch in target.runnable(self.binaries, capability):
            try:
                return LoadedModule(context, self.binaries[arch], self.request.name)
            except DriverError as error:
                if error.code not in _NOT_FOR_DEVICE:
                    raise
                refusal = error
        raise UnavailableError(
            "{} has no code for compute capability {}.{}".format(self.request.name, *capability)
            + f" that this driver loads; it has {', '.join(self.binaries)}. Save it again with that architecture."
        ) from refusal

    def pointing_to(self, target: str) -> "Program":
        """Compile a kernel whose one parameter points to the type `target`."""
        return self.with_only(Wanted(f"{POINTER_TO}<{target} >"))

    def can_point_to(self, target: str) -> bool:
        """Return False if there is no source, and no bundle has brought the result of `pointing_to`."""
        return self.fixed_arch != LOADED or Wanted(f"{POINTER_TO}<{target} >") in self.later

    def described_types(self) -> dict[str, "Program"]:
        """Return the results of `pointing_to` so far, by their kernels' names."""
        return {wanted.name: each for wanted, each in self.later.copy().items() if wanted.name.startswith(POINTER_TO)}

    def typed_like(self, variable: str) -> "Program | None":
        """Return `pointing_to` a variable's type, or None if C++ cannot name it in any of the sources."""
        # An instance of a variable template is listed by its symbol.
        variable = symbols.demangled(variable)
        if not self.can_point_to(f"decltype(::{variable})") or not re.fullmatch(r"[\w:]+(<[\w:<>, *]*>)?", variable):
            return None
        try:
            return self.pointing_to(f"decltype(::{variable})")
        except (CompileError, UnavailableError):
            # A pickled module runs without NVRTC.
            return None

    def check_variable(self, name: str, device: Device) -> None:
        """Refuse a variable to which `__CUDA_ARCH__` gives another type on this device than on the first."""
        arch = self._arch_for(device)
        if arch != next(iter(self.binaries)) and (typed := self.typed_like(name)):
            try:
                typed._binary_for(device)
            except CompileError:
                raise CompileError(
                    f"the variable {name} of {self.request.name} has another type for device {device.index} ({arch}). "
                    "Compile it again with that device selected."
                ) from None

    def _arch_for(self, device: Device) -> str:
        return self.fixed_arch or target.for_capability(*device.compute_capability)

    def _binary_for(self, device: Device) -> Binary:
        arch = self._arch_for(device)
        if arch not in self.binaries:
            binary = compile_cached(self.request, arch).binary
            if not has_same_kernels(self.first, binary):
                raise CompileError(
                    f"{self.request.name} has other kernels or signatures for device {device.index} ({arch}). "
                    "Compile it again with that device selected."
                )
            self.binaries[arch] = binary
        return self.binaries[arch]


def has_same_kernels(first: Binary, other: Binary) -> bool:
    """Return True if two binaries have the same kernels and signatures.

    `other` may have more overloads and explicit instances, since an old pickle does not list those.
    """
    ours, theirs = ({symbols.stable(entry.symbol): entry for entry in binary.entries} for binary in (first, other))
    families = {template.name for template in (*first.templates, *other.templates)}
    more = (symbols.split_arguments(entry.name)[0] for symbol, entry in theirs.items() if symbol not in ours)
    return families.issuperset(more) and all(
        symbol in theirs and _are_compatible(entry.parameters, theirs[symbol].parameters)
        for symbol, entry in ours.items()
    )


def _are_compatible(ours: Sequence[CType] | None, theirs: Sequence[CType] | None) -> bool:
    return ours is None or (theirs is not None and len(ours) == len(theirs) and all(map(are_compatible, ours, theirs)))


def _by_stable_symbol(binary: Binary) -> dict[str, str]:
    """Map stable symbols to this binary's symbols.

    Linked sources may each have a private kernel or variable of the same name. Those are left out, and are looked up by
    their exact symbols.
    """
    found: dict[str, set[str]] = {}
    for symbol in (*(entry.symbol for entry in binary.entries), *(variable.symbol for variable in binary.variables)):
        found.setdefault(symbols.stable(symbol), set()).add(symbol)
    return {stable: each.pop() for stable, each in found.items() if len(each) == 1}


def _check_driver() -> None:
    supported, compiler = driver.version()[0], toolchain.expected().version[0]
    if compiler > supported:
        from cudrv.bindings import toolkit

        raise UnavailableError(
            f"The driver supports CUDA {supported}, and cannot load what NVRTC {compiler} compiles. "
            f"{toolkit.advice(major=supported)}"
        )


def arch_of_options(listed: Sequence[str], given: str | None) -> str:
    """Return the architecture to compile for, where nvcc's options list some and `arch=` may name one."""
    if given is None:
        try:
            return target.among(listed, _arch_of_selected_device())
        except UnavailableError:
            return target.among(listed, None)
    if not any(given.partition("_")[2].rstrip("af") == arch.partition("_")[2].rstrip("af") for arch in listed):
        raise ValueError(f"the options ask for {', '.join(dict.fromkeys(listed))}, but arch= is {given!r}")
    return given


def _arch_of_selected_device() -> str:
    context = selected_context()
    try:
        capability = context.device.compute_capability if context else thread_capability()
    except UnavailableError as error:
        raise UnavailableError(f'{error} To compile without a GPU, give arch=, such as "sm_90".') from error
    return target.for_capability(*capability)


def thread_capability() -> tuple[int, int]:
    """Return the compute capability of `thread_device()`.

    It avoids initialising the driver if it can, since a child that is forked after that cannot use CUDA.
    """
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip()
    if first[:1] not in ("", "-") and not driver.is_started() and (capability := target.common_capability()):
        return capability
    return Device(thread_device()).compute_capability
