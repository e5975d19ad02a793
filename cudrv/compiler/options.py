"""Reading NVRTC's options."""

from collections.abc import Iterable, Iterator

FOLDER, PRE_INCLUDE = "--include-path", "--pre-include"
_SHORT = {"-I": FOLDER, "-include": PRE_INCLUDE}
DEBUG, LINE_INFO = ("G", "device-debug"), ("lineinfo", "generate-line-info")

# Options that have NVRTC read and write no file, by their names without dashes.
_PURE = """
    G device-debug lineinfo generate-line-info dopt Ofc Ofast-compile rdc relocatable-device-code dc device-c dw
    device-w ewp extensible-whole-program dlto dlink-time-opt gen-opt-lto maxrregcount ftz prec-sqrt prec-div fmad
    use_fast_math extra-device-vectorization modify-stack-limit jtd jump-table-density device-stack-protector
    define-macro undefine-macro std builtin-move-forward builtin-initializer-list w disable-warnings Wreorder Werror
    warning-as-error restrict default-device device-as-default-execution-space device-int128 device-float128 opt-info
    optimization-info err-no display-error-number no-err-no no-display-error-number diag-error diag-suppress diag-warn
    brief-diag brief-diagnostics split-compile minimal frandom-seed no-cache no-source-include Xptxas ptxas-options
"""


def normalised(options: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each option as (`FOLDER` or `PRE_INCLUDE`, its path), however it was spelt, or as ("", the option)."""
    remaining = iter(options)
    for option in remaining:
        for spelling in (FOLDER, PRE_INCLUDE, *_SHORT):
            if option.startswith(spelling):
                path = option[len(spelling) :].lstrip(" =") or next(remaining, "")
                yield _SHORT.get(spelling, spelling), path
                break
        else:
            yield "", option


def split(option: str) -> tuple[str, str]:
    """Its name, without dashes, and its value."""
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
