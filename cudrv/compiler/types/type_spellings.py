"""Declaring the types that a later instance's name or arguments mention, where the source may not have them."""

import re

from cudrv.compiler.request import CompileRequest

_HEADERS = {"__half": "cuda_fp16.h", "__nv_bfloat16": "cuda_bf16.h", "cuda::std::complex": "cuda/std/complex"}
# A specialisation tells apart types that NumPy does not, such as long and long long. The first is the default.
_SPELLINGS = {
    "__cudrv_int8": ("signed char", "int8_t", "char"),
    "__cudrv_int64": ("long long", "int64_t", "long"),
    "__cudrv_uint64": ("unsigned long long", "uint64_t", "size_t", "unsigned long"),
    **{
        f"__cudrv_complex_{real}": (
            *(f"{space}::complex<{real}>" for space in ("cuda::std", "thrust", "std")),
            f"{real}2",
        )
        for real in ("float", "double")
    },
}
_PAIRS = r"\bcu(?:Float|Double)?Complex\b|\bcufft\w*Complex\b"


def declarations(request: CompileRequest, code: str) -> str:
    """Return C++ to follow the source, whose device code is `code`."""
    wanted = request.wanted
    text = " ".join([wanted.name, *(wanted.arguments or ())] if wanted else request.instances)
    chosen = {name: _spelling(each, code) for name, each in _SPELLINGS.items() if re.search(rf"{name}\b", text)}
    text = " ".join([text, *chosen.values()])
    includes = [f"#include <{header}>\n" for name, header in _HEADERS.items() if name in text]
    return "".join([*includes, *(f"typedef {spelling} {name};\n" for name, spelling in chosen.items())])


def _spelling(spellings: tuple[str, ...], code: str) -> str:
    """Choose the one that the source uses as a template's argument, or else one from a header that it uses at all."""
    code = re.sub(r" ?(::|[<>,]) ?", r"\1", " ".join(code.split()))
    for spelling in spellings:
        if re.search(rf"<(?:[^<>;(){{}}]*,)?(?:std::)?{spelling}(?: int)?(?:,[^<>;(){{}}]*)?>", code):
            return spelling
    # A specialisation may leave its template arguments to be deduced from its parameters.
    parameters = ",".join(re.findall(r"\btemplate<>[^(){};]*\(([^()]*)\)", code))
    for spelling in spellings:
        if re.search(rf"(?:^|,)(?:const )?(?:std::)?{spelling}(?: int)?(?: const)? ?\*", parameters):
            return spelling
    for spelling in spellings:
        name = spelling.partition("<")[0]
        if name.endswith(("64_t", "::complex")) and re.search(rf"(?<![\w:])(?:std::)?{name}\b", code):
            return spelling
    return spellings[-1] if "complex" in spellings[0] and re.search(_PAIRS, code) else spellings[0]
