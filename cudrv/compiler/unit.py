"""One source's trips through NVRTC, and the signatures that they give."""

import re
from collections.abc import Mapping, Sequence

from cudrv._api import nvrtc
from cudrv.compiler import guess, hints, names, options, shipped, signature, toolchain
from cudrv.compiler.binary import Entry
from cudrv.compiler.recipe import Recipe
from cudrv.errors import CompileError

_HELPER, _STAND_INS = "__cudrv_signature.cuh", "__cudrv_absent.cuh"


def nvrtc_options(given: Sequence[str], arch: str, sealed: bool) -> list[str]:
    """With `sealed`, the user's headers are all in memory, and NVRTC is not told of their folders."""
    if sealed:
        pairs = options.normalised(given)
        given = [f"{kind}={text}" if kind else text for kind, text in pairs if kind != options.FOLDER]
    folders = [shipped.STANDARD_HEADERS, *toolchain.loaded().header_folders, shipped.PUBLIC_HEADERS]
    # With this option NVRTC takes NVIDIA's own cuda.h.
    if options.has(given, "default-device", "device-as-default-execution-space"):
        folders.append(folders.pop(0))
    # NVRTC's own cache starts the driver, which would leave a later fork unable to use CUDA.
    return [f"--gpu-architecture={arch}", "--no-cache", *given, *(f"-I{folder}" for folder in folders)]


class Unit:
    """The recipe's main source, compiled with the kernels that it seems to have."""

    output: nvrtc.Output

    def __init__(self, recipe: Recipe, flags: Sequence[str]) -> None:
        self.name = recipe.name
        self._recipe = recipe
        self._flags = [f"--pre-include={_HELPER}", *flags]
        guessed = guess.kernel_names([recipe.source, *recipe.headers.values()])
        self.guessed = list(guessed)
        self._asked: Mapping[str, bool] = {}
        self._compile_first({name: not unnamed for name, unnamed in guessed.items()})

    def _compile_first(self, asked: Mapping[str, bool]) -> None:
        try:
            self._compile(asked)
        except CompileError as error:
            implicit = f"--pre-include={hints.IMPLICIT_HEADER}"
            if implicit not in self._flags and hints.lacks_implicit_names(error.log):
                self._flags.insert(1, implicit)
                self._compile_first(asked)
            # That is where NVRTC logs bad name expressions. The source's own errors come again, without that noise.
            elif asked and ("__nv_name_map" in error.log or _STAND_INS in error.log):
                self._compile_first({})
            else:
                raise hints.explained(error) from None

    def ask(self, more: Sequence[str], may_be_absent: bool) -> None:
        """Compile again for the signatures of more kernels. Those that C++ cannot name are left without."""
        try:
            self._compile({**self._asked, **dict.fromkeys(more, may_be_absent)})
        except CompileError as error:
            blamed = re.findall(r"&::([\w:]+)", error.log)
            if 0 < len(innocent := [name for name in more if name not in blamed]) < len(more):
                self.ask(innocent, may_be_absent)

    def _compile(self, asked: Mapping[str, bool]) -> None:
        """`asked` says of each kernel's name whether it needs a stand-in."""
        recipe = self._recipe
        source, headers = recipe.source, {**recipe.headers, _HELPER: shipped.shipped_source(signature.HEADER)}
        if doubtful := [name for name, stand_in in asked.items() if stand_in]:
            source, headers[_STAND_INS] = source + b'\n\n#include "%s"\n' % _STAND_INS.encode(), _stand_ins(doubtful)
        wanted = dict.fromkeys((*(f"::{name}" for name in asked), *recipe.instances))
        expressions = [text for name in wanted for text in (f"&{name}", signature.expression(name))]
        self.output = nvrtc.compile(source, recipe.name, self._flags, headers, expressions)
        self._asked = asked

    def entries(self) -> list[Entry]:
        """Of all that was asked for, whether or not it is defined here."""
        found = {}
        for asked in self._asked:
            symbol, parameters = self._described(f"::{asked}")
            # The symbol of an extern "C" kernel leaves out its namespace.
            name = names.from_symbol(symbol) or asked
            name = "".join([*asked.rpartition("::")[:2], symbol]) if name == symbol else name
            found[symbol] = Entry(name, symbol, parameters, "" if name == asked else asked)
        instances = [Entry(name, *self._described(name)) for name in dict.fromkeys(self._recipe.instances)]
        known = {entry.name for entry in instances}
        return [*(entry for entry in found.values() if entry.name not in known), *instances]

    def _described(self, name: str) -> tuple[str, tuple[signature.Parameter, ...]]:
        return self.output.lowered[f"&{name}"], signature.parse(self.output.lowered[signature.expression(name)])


def _stand_ins(kernels: Sequence[str]) -> bytes:
    """A qualified name is looked up in a namespace that is only `using`-ed where nothing else has that name.

    So with these after the source, asking for a kernel that is not there is no error.
    """
    lines = ["#pragma nv_diag_suppress 177"]
    for kernel in kernels:
        *spaces, name = kernel.split("::")
        lines.append(
            "".join(f"namespace {space} {{ " for space in spaces) + f"__CUDRV_ABSENT({name})" + "}" * len(spaces)
        )
    return "\n".join([*lines, ""]).encode("latin-1")
