"""Modules, and the calls that compile them."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypedDict, Unpack, cast

from numpy.typing import DTypeLike

from cudrv import settings
from cudrv._hot.selection import resolve_stream
from cudrv.compiler import names
from cudrv.compiler import source as sources
from cudrv.compiler.binary import Entry
from cudrv.compiler.options import DEBUG, LINE_INFO, has
from cudrv.compiler.recipe import Recipe, StrPath, absolute
from cudrv.compiler.shipped import shipped_headers, shipped_source
from cudrv.runtime.kernel import Kernel
from cudrv.runtime.program import Program
from cudrv.runtime.variables import find_variable, variable_array

if TYPE_CHECKING:
    from cudrv.runtime.array import DeviceArray


class Module:
    """Compiled kernels, from `compile` or `load`. It belongs to no context, and loads into each on first use."""

    def __init__(self, recipe: Recipe, arch: str | None) -> None:
        self._adopt(Program.compiled(recipe, arch))

    @classmethod
    def _of(cls, program: Program) -> "Module":
        module = cls.__new__(cls)
        module._adopt(program)
        return module

    def _adopt(self, program: Program) -> None:
        self.name = program.recipe.name
        self._program = program
        self._kernels: dict[tuple[str, str | None], Kernel] = {}

    @property
    def kernel_names(self) -> tuple[str, ...]:
        """The names that `kernel` takes."""
        return tuple(entry.name for entry in self._program.first.entries)

    @property
    def image(self) -> bytes:
        """The cubin, or NUL-terminated PTX for a `compute_` architecture."""
        return self._program.first.image

    @property
    def log(self) -> str:
        """The compiler's warnings."""
        return self._program.first.log

    @property
    def from_cache(self) -> bool:
        """Whether the binary came from the disk cache, so that nothing was compiled."""
        return self._program.from_cache

    def kernel(self, name: str, signature: str | None = None) -> Kernel:
        """The kernel with this C++ name: with its namespace, and for a template as `instances` gave it.

        `signature`, such as "float, const float*, int", gives the types of one that cudrv did not compile.
        """
        if (name, signature) not in self._kernels:
            entry = self._entry(name)
            if (entry.name, signature) not in self._kernels:
                self._kernels.setdefault((entry.name, signature), Kernel(entry, self._program, signature))
            self._kernels[name, signature] = self._kernels[entry.name, signature]
        return self._kernels[name, signature]

    def _entry(self, name: str) -> Entry:
        binary = self._program.first
        wanted = names.canonical(name)
        for entry in binary.entries:
            if wanted and wanted in (entry.symbol, entry.alias, names.canonical(entry.name)):
                return entry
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
        variable = find_variable(self.name, self._program.first, name)
        stream = resolve_stream(None, None)
        return cast("DeviceArray", variable_array(self._program.image_in(stream.context), variable, dtype, stream))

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
    link: Iterable[StrPath | bytes] = (),
    arch: str | None = None,
) -> Module:
    """Compile CUDA C++ with NVRTC.

    `name` is the file name in messages. `options` go to NVRTC, `defines` become macros, and `headers` maps include
    names to their text. `instances` names the template kernels to make, such as "scale<float>". `link` has more
    sources, PTX, LTO-IR or cubins to join to this one, as paths, text or bytes. With `arch`, such as "sm_90", no GPU
    is needed; without it, the module is compiled for each device that it runs on.
    """
    name = name or "source.cu"
    recipe = Recipe.of(source, name, options, defines or {}, include_dirs, headers or {}, instances, link)
    if settings.configure().debug and not has(recipe.options, *DEBUG, *LINE_INFO):
        recipe = recipe._replace(options=(*recipe.options, "--generate-line-info"))
    return Module(recipe, arch)


class _CompileArguments(TypedDict, total=False):
    options: Iterable[str]
    defines: Mapping[str, object] | None
    include_dirs: Iterable[StrPath]
    headers: Mapping[str, str | bytes] | None
    instances: Iterable[str]
    link: Iterable[StrPath | bytes]
    arch: str | None


def compile_file(path: StrPath, *, name: str | None = None, **same: Unpack[_CompileArguments]) -> Module:
    """Compile a file, with the arguments of `compile`. Its quoted includes are looked for beside it first."""
    file = absolute(path)
    # NVRTC looks for quoted includes in the folder of the program's name.
    return compile(sources.read(file), name=os.path.join(os.path.dirname(file), name) if name else file, **same)


def load(path_or_bytes: StrPath | bytes) -> Module:
    """A module from a cubin, PTX or a fatbin. `Module.kernel` takes its kernels' types as `signature`."""
    from cudrv.runtime.loading import program_of

    return Module._of(program_of(path_or_bytes))


@functools.cache
def shipped_module(file: str, *instances: str, **defines: object) -> Module:
    """A module of `kernels_cu/`, compiled on first use."""
    return compile(shipped_source(file), name=file, headers=shipped_headers(file), instances=instances, defines=defines)
