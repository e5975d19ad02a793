"""Reading NVRTC's log, and adding what it does not say."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cudrv.bindings import nvrtc, toolkit
from cudrv.bindings.demangle import demangle
from cudrv.compiler.source import header_kinds
from cudrv.errors import CompileError

FIRST_WITH_ANONYMOUS_STRUCTS = (12, 8)

_START = re.compile(r"(?m)^(?=\S)")
_ERROR = re.compile(r"(?s)([^\n]*?)\((\d+)\): (?:catastrophic )?error(?: #\d+(?:-D)?)?: (.*)")
# NVRTC reports errors in name expressions under the first of these file names.
_OUR_FILES = ("__nv_name_map", "__cudrv")
_OUR_CONTEXT = re.compile(
    r"(?m)\s*at line \d+ of __(?:nv_name_map|cudrv\S*)|\n\s+instantiation of \S* ?\"[^\n]*__cudrv[^\n]*"
)
_OUR_WARNING = re.compile(r".*: warning.*\n.*__cudrv")
_UNKNOWN_NAME = re.compile(
    r'is undefined|not a template|not a type name|name followed by "::"|has no member|namespace name'
)
_MISSING = r'(?:cannot|could not) open source file "([^"]+)"'
_IMPLICIT = (
    r'identifier "(M_[A-Z0-9_]+|INFINITY|NAN|HUGE_VALF?|(FLT|DBL)_[A-Z_]+|[A-Z]+\d*_(MIN|MAX)|CHAR_BIT|offsetof'
    r'|u?int(\d+|ptr)_t)" is undefined'
)


class Message(NamedTuple):
    file: str
    line: int
    text: str
    """With the lines that quote the source."""

    @property
    def place(self) -> str:
        return f"{self.file}({self.line})"

    @property
    def quote(self) -> tuple[str, int]:
        """The source's line, as the scanner would have it, and the offset in it of the mark that is under it."""
        if not (match := re.search(r"\n  (.*)\n  (\s*)\^", self.text)):
            return "\0", 0
        return match[1].encode().decode("latin-1"), len(match[2])

    @property
    def first_line(self) -> str:
        return self.text.partition("\n")[0]


def errors(log: str) -> list[Message]:
    """Return the errors in the user's files and NVIDIA's."""
    matches = filter(None, map(_ERROR.match, _START.split(log)))
    return [Message(each[1], int(each[2]), each[3].rstrip()) for each in matches if not each[1].startswith(_OUR_FILES)]


def about_names(log: str) -> str:
    """Return the errors in the names of kernels that cudrv asked for."""
    return "".join(part for part in _START.split(log) if part.startswith(_OUR_FILES) and _ERROR.match(part))


def without_ours(log: str) -> str:
    """Return `log` without what concerns the code that cudrv adds."""
    whole = _START.split(log)
    parts = [part for part in whole if not part.startswith(_OUR_FILES) and not _OUR_WARNING.match(part)]
    if len(parts) < len(whole):
        parts = [part for part in parts if "detected in the compilation" not in part and not part.startswith("Remark:")]
    return _OUR_CONTEXT.sub("", "".join(parts)).strip()


def as_logged(file: str) -> str:
    """Return a file name of the scanner's as it appears in a log."""
    return file.encode("latin-1").decode(errors="replace")


def unresolved(log: str) -> list[str]:
    """Return the symbols that ptxas or the linker found no definition of."""
    return re.findall(r"(?:Unresolved extern \w+|Undefined reference to) '([^']+)'", log)


def readable(symbol: str) -> str:
    return (symbol.startswith("_Z") and demangle(symbol)) or symbol


def lacks_implicit_names(log: str) -> bool:
    """Whether the source uses standard names with no include, as nvcc allows."""
    return bool(re.search(_IMPLICIT, log))


def drops_anonymous_struct(log: str) -> bool:
    return "error: declaration does not declare anything" in log and nvrtc.version() < FIRST_WITH_ANONYMOUS_STRUCTS


def lacks_a_name(error: Message) -> bool:
    return bool(_UNKNOWN_NAME.search(error.first_line))


def mentions_host_code(log: str) -> bool:
    return bool(re.search(rf"(not allowed|not supported) in JIT mode|{_MISSING}", log))


def needs_specific_architecture(log: str) -> bool:
    """Whether it failed for lack of the instructions that only sm_90a and its like have."""
    return bool(re.search(r"(?i)not supported on \.target|sm_?\d{2,3}a|FEAT_SM\d+_ALL|ARCH_SPECIFIC", log))


def is_known_header(name: str) -> bool:
    return header_kinds.is_standard(name) or bool(header_kinds.host_library(name) or header_kinds.package_of(name))


def missing_headers(names: Sequence[str], log: str) -> list[str]:
    """Return a hint for each header that was left out and that could have what `log` lacks, the likeliest first."""
    unknown = " ".join(error.text for error in errors(log)).lower()
    hints = {}
    for name in names:
        stem = re.split(r"[_./]", name)[0].lower()
        is_named = stem in unknown or (
            stem in ("torch", "aten", "c10") and bool(re.search(r"\b(at|c10|torch)::", unknown))
        )
        if not header_kinds.is_standard(name) and (is_named or not header_kinds.host_library(name)):
            hints[missing_header(name)] = is_named
    return sorted(hints, key=lambda hint: not hints[hint])[:5]


def missing_header(name: str) -> str:
    package = header_kinds.package_of(name)
    if header_kinds.host_library(name) or header_kinds.is_standard(name):
        owner = f" (of the package {package})" if package else ""
        return f"{name}{owner} is missing here: it is a header for host code, and kernels cannot use what it declares."
    if package in ("nvidia-cuda-runtime", "nvidia-cuda-cccl", "nvidia-cuda-crt"):
        if toolkit.choice().toolkit.version[0] == 12:
            package = f"{package.replace('crt', 'nvcc')}-cu12"
        return f"{name} is missing. It comes with the package {package}. {toolkit.advice()}"
    if package == "nvidia-curand":
        package += "-cu12" * (toolkit.choice().toolkit.version[0] == 12)
        return f"{name} is missing. Install the package {package}: pip install {package}"
    if package:
        return f"{name} is missing. Install the package {package}, and give the header's folder in include_dirs=."
    return f"{name} is missing. Give the folder of {name} in include_dirs=, or its text in headers=."


def explained(name: str, log: str, hints: Sequence[str] = (), verb: str = "compile") -> CompileError:
    """Return the error for a failed compilation or link, with `hints` or those that the log calls for."""
    if own := without_ours(log):
        log = own if errors(log) or not about_names(log) else log
    if drops_anonymous_struct(log):
        hints = [f"An anonymous struct needs NVRTC 12.8. Give it a name, or upgrade. {toolkit.advice(newer=True)}"]
    hints = hints or _hints(log)
    return CompileError("\n\n".join([f"{name} did not {verb}:\n{log}", *hints]), log)


def _hints(log: str) -> list[str]:
    if symbols := unresolved(log):
        names = dict.fromkeys(map(readable, symbols))
        return [f"{name} is declared but not defined. Give it a body, or give its source in link=." for name in names]
    if missing := re.search(_MISSING, log):
        return [missing_header(missing[1])]
    if re.search(r"builtin_header\.h\(\d+\): error", log):
        return ["A -D option can break NVRTC's own header. Macros in defines= cannot."]
    return []
