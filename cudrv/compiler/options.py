"""Reading NVRTC's options, and translating nvcc's."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

FOLDER, PRE_INCLUDE = "--include-path", "--pre-include"
_SHORT = {"-I": FOLDER, "-include": PRE_INCLUDE}
DEBUG, LINE_INFO = ("G", "device-debug"), ("lineinfo", "generate-line-info")
LINK_TIME = ("dlto", "dlink-time-opt", "gen-opt-lto")
RELOCATABLE, LINK_TIME_OPTIMISED = "--relocatable-device-code=true", "--dlink-time-opt"
DEFAULT_DEVICE = ("default-device", "device-as-default-execution-space")
CHOOSES_CPU = "__CUDRV_CHOOSES_CPU__"
"""A macro that says that an option such as -march was given for the host's compiler."""

# The lists below have options by their names without dashes.
# These have NVRTC read and write no file.
_PURE = """
    G device-debug lineinfo generate-line-info dopt Ofc Ofast-compile rdc relocatable-device-code dc device-c dw
    device-w ewp extensible-whole-program dlto dlink-time-opt gen-opt-lto maxrregcount ftz prec-sqrt prec-div fmad
    use_fast_math extra-device-vectorization modify-stack-limit jtd jump-table-density device-stack-protector
    define-macro undefine-macro std builtin-move-forward builtin-initializer-list w disable-warnings Wreorder Werror
    warning-as-error restrict default-device device-as-default-execution-space device-int128 device-float128 opt-info
    optimization-info err-no display-error-number no-err-no no-display-error-number diag-error diag-suppress diag-warn
    brief-diag brief-diagnostics split-compile minimal frandom-seed no-cache no-source-include Xptxas ptxas-options
"""
# These concern the host's compiler or linker, or ask for what NVRTC does anyway. cudrv precompiles headers itself,
# because with NVRTC's -pch an edited header goes unnoticed.
_IGNORED = """
    g debug pg profile c compile cubin ptx fatbin shared lib link run m64 pch keep save-temps v verbose pthread fPIC
    fopenmp expt-relaxed-constexpr expt-extended-lambda extended-lambda forward-unknown-to-host-compiler
    forward-unknown-to-host-linker forward-unknown-opts allow-unsupported-compiler Wno-deprecated-gpu-targets
    Wno-deprecated-declarations Wall Wextra res-usage resource-usage src-in-ptx source-in-ptx no-exceptions noeh MD MMD
    MP Wdefault-stream-launch Wext-lambda-captures-this Wmissing-launch-bounds no-compress
"""
_IGNORED_WITH_VALUE = """
    Xcompiler compiler-options Xlinker linker-options Xnvlink nvlink-options Xarchive archive-options Xfatbin Xcudafe
    ccbin compiler-bindir o output-file odir output-directory l library L library-path cudart cudadevrt x O optimize
    m machine t threads default-stream keep-dir MF MT compress-mode
"""
_ARCHITECTURE = ("arch", "gpu-architecture", "gencode", "generate-code", "code", "gpu-code")
# nvcc takes these with the value as the next item, and NVRTC only after "=".
_WITH_VALUE = """
    std maxrregcount ftz prec-sqrt prec-div fmad rdc relocatable-device-code dopt Xptxas ptxas-options diag-suppress
    diag-error diag-warn Werror define-macro undefine-macro D U I include-path include pre-include isystem
    system-include split-compile Ofc Ofast-compile
"""
_SHOWN_BY_A_MACRO = {r"-O=?[1-9]": "__OPTIMIZE__", r"--?(expt-)?extended-lambda": "__CUDACC_EXTENDED_LAMBDA__"}
_JOINED = r"-(O\d|l(?!ineinfo)[\w+.-]+|L.+|t\d+)"


def for_nvrtc(given: Sequence[str]) -> Iterator[str]:
    """Translate nvcc's options, leaving out those for the host and those that `architectures` reads."""
    for option in _with_values(given):
        name, value = split(option)
        # NVRTC would take the two for one long macro.
        if re.match(r"-D\S+\s+-[A-Za-z-]", option):
            raise ValueError(f"options takes one option per item, got {option!r}")
        if name in ("isystem", "system-include"):
            yield f"-I{option[option.index(name) + len(name) + 1 :]}"
        elif name in ("Xptxas", "ptxas-options"):
            yield from (f"--ptxas-options={part}" for part in value.replace(",-", " -").replace("=-", " -").split())
        elif name == "Werror":
            kinds = [
                kind for kind in value.split(",") if kind in ("all-warnings", "reorder", "deprecated-declarations")
            ]
            yield from (f"--warning-as-error={kind}" for kind in kinds)
        elif name == "std":
            # cudrv's own headers need C++14.
            yield "--std=" + re.sub(r"\+\+(98|03|0x|11)$", "++14", value.replace("gnu++", "c++"))
        elif name in ("Xcompiler", "compiler-options"):
            # It is the host's compiler that preprocesses device code too.
            yield from re.findall(r"(?<![^\s,=])-[DUI][^\s,]+", option[option.index(name) :])
            yield from ["-D_OPENMP=201511"] * ("-fopenmp" in option)
            yield from [f"-D{CHOOSES_CPU}"] * bool(re.search(r"(?<![^\s,=])-m(?!64|tune|cmodel)", option))
        elif re.fullmatch(r"-D\w+(=[^,]*)?(,[A-Za-z_]\w*=[^,]*)+", option):
            yield from (f"-D{each}" for each in option[2:].split(","))
        elif name == "use-fast-math":
            yield "--use_fast_math"
        elif re.fullmatch(r"-I.*,.*", option) and not os.path.isdir(option[2:]):
            yield from (f"-I{folder}" for folder in option[2:].split(","))
        elif macro := next((macro for start, macro in _SHOWN_BY_A_MACRO.items() if re.fullmatch(start, option)), None):
            yield f"-D{macro}"
        elif not (_is_ignored(option, name) or name in _ARCHITECTURE):
            yield option


def _is_ignored(option: str, name: str) -> bool:
    known = name in _IGNORED.split() or name in _IGNORED_WITH_VALUE.split()
    return option.startswith("-") and (known or bool(re.fullmatch(_JOINED, option)))


def _with_values(given: Sequence[str]) -> Iterator[str]:
    """Join each option to a value that is the next item."""
    remaining = iter(given)
    for option in remaining:
        name = option.lstrip("-")
        if option.startswith("-") and name in (*_WITH_VALUE.split(), *_IGNORED_WITH_VALUE.split(), *_ARCHITECTURE):
            if (value := next(remaining, None)) is None:
                raise ValueError(f"the option {option} needs a value")
            option += value if name in ("D", "U", "I") else f"={value}"
        yield option


def architectures(given: Sequence[str]) -> list[str]:
    """Return those that -arch, -code and -gencode name, such as "sm_80" and "compute_80"."""
    values = [value for name, value in map(split, _with_values(given)) if name in _ARCHITECTURE]
    return re.findall(r"(?:sm|compute)_\d+[a-z]?", " ".join(values))


def normalised(options: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Give each option as (`FOLDER` or `PRE_INCLUDE`, its path), however it was written, or as ("", the option)."""
    remaining = iter(options)
    for option in remaining:
        for spelling in (FOLDER, PRE_INCLUDE, *_SHORT):
            if option.startswith(spelling):
                path = option[len(spelling) :].lstrip(" =") or next(remaining, "")
                yield _SHORT.get(spelling, spelling), path
                break
        else:
            yield "", option


def macros(options: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    """Give the name and value of each -D option, and the name and None for each -U."""
    for option in options:
        if found := re.fullmatch(
            r"(?s)(?:-(D)|--(d)efine-macro[ =]|-U|--undefine-macro[ =])\s*([^=]+)(?:=(.*))?", option
        ):
            value = "1" if found[4] is None else found[4]
            yield found[3], value if found[1] or found[2] else None


def split(option: str) -> tuple[str, str]:
    """Return its name, without dashes, and its value."""
    name, _, value = option.lstrip("-").replace(" ", "=").partition("=")
    return name, value


def is_pure(option: str) -> bool:
    """Whether an option that names no folder or header is known to involve no file."""
    if not option.startswith("-") or option.startswith(("-D", "-U")):
        return "__has_include" not in option
    name, value = split(option)
    return name in _PURE.split() and "-optf" not in value and "-options-file" not in value


def has(options: Iterable[str], *names: str) -> bool:
    return any(split(option)[0] in names for option in options)


def is_relocatable(options: Iterable[str]) -> bool:
    return any(
        name in ("dc", "device-c") or (name in ("rdc", "relocatable-device-code") and value == "true")
        for name, value in map(split, options)
    )
