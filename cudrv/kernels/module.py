"""`Module`, and the functions that make one: `compile`, `compile_file` and `load`."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from cudrv import settings
from cudrv.arrays.device_array import DeviceArray
from cudrv.compiler.bundled import MACRO, bundled_headers, bundled_source
from cudrv.compiler.options import DEBUG, LINE_INFO, architectures, has
from cudrv.compiler.request import CompileRequest, strings
from cudrv.compiler.source import encoding
from cudrv.compiler.source.paths import StrPath, absolute
from cudrv.files import replace_contents
from cudrv.kernels import layouts
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.kernel_lookup import KernelLookup
from cudrv.kernels.program import Program, arch_of_options
from cudrv.kernels.type_lookup import TypeLookup
from cudrv.kernels.variables import find_variable, first_ambiguous, variable_array
from cudrv.streams._selection import resolve_stream


class Module:
    """Compiled kernels, from `compile` or `load`. It belongs to no context, and loads into each on first use."""

    def __init__(self, request: CompileRequest, arch: str | None) -> None:
        self._adopt(Program.compiled(request, arch))

    @classmethod
    def _of(cls, program: Program) -> "Module":
        module = cls.__new__(cls)
        module._adopt(program)
        return module

    def _adopt(self, program: Program) -> None:
        self.name = program.request.name
        self._program = program
        self._lookup = KernelLookup(program)
        self._types = TypeLookup(program)

    @property
    def kernel_names(self) -> tuple[str, ...]:
        """The names of the kernels in `image`. `kernel` takes these, and makes other instances of templates."""
        return tuple(dict.fromkeys(entry.name for entry in self._program.first.entries))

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
        """Look up a kernel by name, compiling a template's instance if need be.

        Args:
            name: The C++ name, with its namespace and any template arguments, such as "lib::k<64>".
            signature: Parameter types, such as "float, const float*, int". They pick one overload, or give the types of
                a kernel that cudrv did not compile.

        Returns:
            A `Kernel` if the name identifies one. For an overloaded name, or a template with arguments left to deduce,
                a `KernelFamily`, which chooses by the arguments of each call.

        Raises:
            ValueError: The module has no such kernel, or `signature` does not match it.
            CompileError: The instance does not compile, or the kernel takes a reference.
        """
        return self._lookup.kernel(name, signature)

    def dtype(self, name: str) -> np.dtype[Any]:
        """Get the layout of one of the source's C++ types, for arrays of it.

        Args:
            name: The type's C++ name, with its namespace and any template arguments, such as "Body" or "Pair<float>".

        Returns:
            A dtype with the type's size, and with the names, types and offsets of its fields.

        Raises:
            ValueError: The source has no such type, or the module was loaded from a binary.
        """
        return layouts.dtype_of(self._types.named(name))

    def variable(self, name: str, dtype: DTypeLike | None = None, *, const: bool | None = None) -> DeviceArray:
        """Get a `__constant__` or `__device__` variable of this module, in `cudrv.context()`.

        Args:
            name: The variable's C++ name.
            dtype: The dtype of its elements, which is checked as for a pointer to them; or uint8 for its bytes.
                Defaults to their own, where cudrv has compiled the variable.
            const: Whether it is declared `const`, which a cubin, PTX or a fatbin does not record. There a variable
                can be written only if this is False.

        Returns:
            A 1-d array over the variable. Its reads and writes are ordered against the module's launches. It is
            read-only if the variable is `const`.

        Raises:
            ValueError: The module has no such variable, its size is not a multiple of the dtype's, or `const` is False
                for one that is known to be `const`.
            ArgumentError: The dtype is not that of the variable.
        """
        variable = find_variable(self.name, self._program.first, name)
        if self._program.request.link_inputs and first_ambiguous(self._program.first, [variable]):
            raise ValueError(
                f"several sources of {self.name} have a static variable {variable.name}; rename the one you need"
            )
        stream = resolve_stream(None, None)
        self._program.check_variable(variable.name, stream.context.device)
        image, symbol = self._program.image_in(stream.context), self._program.symbol_in(stream.context, variable.symbol)
        return variable_array(image, variable, symbol, self._types, dtype, const, stream)

    def save(self, path: StrPath, archs: Iterable[str] | None = None) -> None:
        """Write a bundle: one file that `load` opens with all its checks, on a machine with no NVRTC.

        It has the instances of templates that have been made so far, and its variables' initial values. It does not
        have the source.

        Args:
            path: The file, by custom with the suffix ".cudrv". An existing one is replaced atomically.
            archs: The architectures to compile for, such as ("sm_80", "sm_90"). Defaults to the module's own. PTX for
                the newest is added, which later GPUs run.

        Raises:
            CompileError: The source does not compile for one of them, or has other kernels for it.
            ValueError: An architecture is unknown, or `archs` is given for a module from `load`.
            OSError: The file cannot be written.
        """
        from cudrv.compiler.binaries import bundle
        from cudrv.kernels.bundling import bundle_of

        replace_contents(path, bundle.to_bytes(bundle_of(self._lookup, archs)))

    def __copy__(self) -> Self:
        """Return a copy with variables of its own, as `copy.deepcopy` and pickling do."""
        import copy

        return copy.deepcopy(self)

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
    """Compile CUDA C++ with NVRTC. Host code, such as `main` and its headers, is left out.

    Args:
        source: The source text.
        name: The file name to show in messages.
        options: NVRTC's or nvcc's options.
        defines: Macros, by name.
        include_dirs: Folders to search for headers.
        headers: The text of headers, by include name.
        instances: Template kernels to instantiate now, such as `"scale<float>"`.
        link: More sources, PTX, LTO-IR or cubins to link with this one, as paths, text or bytes.
        arch: An architecture such as "sm_90", with which no GPU is needed. By default, the module is compiled for each
            device that it runs on.

    Returns:
        The module.

    Raises:
        CompileError: The source does not compile or link.
        UnavailableError: NVRTC is missing, or there is no GPU and no architecture was given.
    """
    name, options = name or "source.cu", strings("options", options)
    if listed := architectures(options):
        arch = arch_of_options(listed, arch)
    request = CompileRequest.of(source, name, options, defines or {}, include_dirs, headers or {}, instances, link)
    if settings.configure().debug and not has(request.options, *DEBUG, *LINE_INFO):
        request = request._replace(options=(*request.options, "--generate-line-info"))
    return Module(request, arch)


class _CompileArguments(TypedDict, total=False):
    options: Iterable[str]
    defines: Mapping[str, object] | None
    include_dirs: Iterable[StrPath]
    headers: Mapping[str, str | bytes] | None
    instances: Iterable[str]
    link: Iterable[StrPath | bytes]
    arch: str | None


def compile_file(path: StrPath, *, name: str | None = None, **same: Unpack[_CompileArguments]) -> Module:
    """Compile a file of CUDA C++. Its quoted includes are looked for in its own folder first.

    Args:
        path: The file.
        name: The file name to show in messages. Defaults to the file's own.
        **same: The other keywords of `compile`.

    Returns:
        The module.

    Raises:
        CompileError: The source does not compile or link.
        OSError: The file cannot be read.
    """
    file = absolute(path)
    # NVRTC looks for quoted includes in the folder of the program's name.
    return compile(encoding.read(file), name=os.path.join(os.path.dirname(file), name) if name else file, **same)


def load(path_or_bytes: StrPath | bytes) -> Module:
    """Make a module from a bundle, a cubin, PTX or a fatbin. It needs no NVRTC.

    A bundle, from `Module.save`, has its kernels' types. Otherwise they are read from a kernel's C++ symbol. For one
    that is `extern "C"`, give them to `Module.kernel` as `signature`.

    Args:
        path_or_bytes: A file's path, its bytes, or PTX as text.

    Returns:
        The module.

    Raises:
        ValueError: The data is none of those formats, or is truncated or damaged.
        OSError: The file cannot be read.
    """
    from cudrv.kernels.loading import program_of

    return Module._of(program_of(path_or_bytes))


@functools.cache
def bundled_module(file: str, *instances: str, **defines: object) -> Module:
    """Return the module of a source in `kernels_cu/`, compiling it on first use."""
    source, headers = bundled_source(file), bundled_headers(file)
    return compile(source, name=file, options=[f"-D{MACRO}"], headers=headers, instances=instances, defines=defines)
