"""Which header has each name that a program gets from nvcc's standard and host libraries.

Programs rely on what one header includes of another, so their own includes do not say what their kernels need.
"""

import functools
import re
from collections.abc import Set

_INTEGER_TYPES = r"u?int((_fast|_least)?(8|16|32|64)|ptr|max)_t"
_REAL_CONSTANTS = "MANT_DIG|DIG|(MIN|MAX)(_10)?_EXP|EPSILON|MIN|MAX"
_OVERLOADED = (
    "a?(sin|cos|tan)h?|atan2|cbrt|ceil|copysign|erfc?|exp(2|m1)?|fabs|fdim|floor|fma|fmax|fmin|fmod|hypot|ilogb|sqrt"
    "|[lt]gamma|l{0,2}(rint|round)|log(10|1p|2|b)?|nearbyint|nextafter|pow|remainder|trunc|signbit|is(finite|inf|nan)"
)
_PARTS = "frexp|ldexp|remquo|scalbl?n|fpclassify|is(normal|(greater|less)(equal)?|lessgreater|unordered)"

# The standard macros. NVRTC has the rest of assert.h built in.
_MACROS = {
    "stdint.h": r"(INT|UINT(?=\w+_MAX))((_FAST|_LEAST)?(8|16|32|64)|PTR|MAX)_(MIN|MAX)|U?INT(8|16|32|64|MAX)_C"
    "|SIZE_MAX|PTRDIFF_(MIN|MAX)",
    "limits.h": "CHAR_BIT|(S?CHAR|SHRT|INT|L?LONG|LONG_LONG)_(MIN|MAX)|(U(CHAR|SHRT|INT|L?LONG|LONG_LONG)|SSIZE)_MAX",
    "float.h": f"(FLT|L?DBL)_({_REAL_CONSTANTS})|(FLT|DBL)_(DECIMAL_DIG|TRUE_MIN|HAS_SUBNORM)"
    "|FLT_(RADIX|ROUNDS|EVAL_METHOD)|DECIMAL_DIG",
    "__cudrv/math_macros.h": "M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|1_PI|2_PI|2_SQRTPI|SQRT2|SQRT1_2)f?"
    "|INFINITY|NAN|HUGE_VALF?|MAXFLOAT|FP_(NAN|INFINITE|ZERO|SUBNORMAL|NORMAL|ILOGB0|ILOGBNAN)",
    "stddef.h": "offsetof",
    "stdlib.h": "RAND_MAX|EXIT_(SUCCESS|FAILURE)",
    "inttypes.h": "PRI[diouxX]((FAST|LEAST)?(8|16|32|64)|MAX|PTR)",
    "assert.h": "assert",
}
_ANY_MACRO = "|".join(_MACROS.values())
_BUILT_IN_MACROS = ("NULL", "va_start", "va_arg", "va_end", "va_copy")

# In include order, with the first header that has a name being the one taken.
_NAMES = {
    # It comes before libcu++, whose 64-bit types are not nvcc's.
    "stdint.h": _INTEGER_TYPES,
    "sys/types.h": "u(short|int|long)|u_(char|short|int|long|quad_t|int(8|16|32|64)_t)|(ssize|l?off|off64|quad)_t",
    "__cudrv/math_types.h": "(float|double)_t",
    # It renames pow, so it comes before all that overload it.
    "__cudrv/pow.h": "pow",
    "__cudrv/math_overloads.h": _OVERLOADED,
    "__cudrv/math_parts.h": _PARTS,
    "__cudrv/sizes.h": "std::((size|ptrdiff|nullptr|max_align)_t|move|forward|initializer_list)",
    "__cudrv/max_align.h": "max_align_t",
    "__cudrv/byte.h": "std::(byte|to_integer)",
    "cstdint": f"std::{_INTEGER_TYPES}",
    "cstdio": "std::printf",
    "cstdlib": "std::(l{0,2}abs|malloc|free)",
    "cstring": "std::mem(cpy|set)",
    "cstdarg": "std::va_list",
    "cmath": f"std::(({_OVERLOADED}|{_PARTS}|modf|nan)f?|(float|double)_t)",
    "__cudrv/lerp.h": "std::lerp",
    "__cudrv/numeric_limits.h": "std::(numeric_limits|float_(round|denorm)_style|round_to\\w+|denorm_(absent|present))",
    "__cudrv/min_max.h": "std::((min|max)(_element)?|clamp)",
    "algorithm": "std::(minmax(_element)?|(find|count|copy)(_if)?|find_if_not|(all|any|none)_of|equal|is_sorted"
    "|(lower|upper)_bound|binary_search|for_each|copy_(n|backward)|fill(_n)?|generate|replace|transform|iter_swap"
    "|swap_ranges|reverse|rotate)",
    "__cudrv/traits.h": r"std::(is_\w+|(true|false)_type|void_t|declval|(bool|integral)_constant|(enable_if|conditional"
    "|type_identity|decay|(common|underlying)_type|invoke_result|result_of|aligned_storage|make_(un)?signed"
    "|(add|remove)_(const|volatile|cv|cvref|pointer|([lr]value_)?reference|extent|all_extents))(_t)?"
    "|((con|dis)junction|negation|alignment_of|rank|extent|has_(virtual_destructor|unique_object_representations))"
    "(_v)?)",
    "__cudrv/utility.h": "std::(pair|make_pair|get|swap|exchange|as_const|addressof|to_underlying|in_place(_t)?"
    "|(make_)?(index|integer)_sequence(_for)?|tuple_(size|element)(_[tv])?|reference_wrapper|unwrap_ref\\w+)",
    "__cudrv/iterators.h": "std::(c?(begin|end)|data|size|empty|distance|next|prev|advance|reverse_iterator)",
    "array": "std::array",
    "tuple": "std::((make_|forward_as_)?tuple|tie|ignore|apply|tuple_cat)",
    "functional": "std::(plus|minus|multiplies|divides|modulus|negate|(not_)?equal_to|(less|greater)(_equal)?"
    "|logical_(and|or|not)|bit_(and|or|xor|not)|hash|c?ref|invoke)",
    "numeric": "std::(gcd|lcm|midpoint|iota|accumulate|inner_product|partial_sum|exclusive_scan)",
    "bit": "std::(bit_(cast|width|floor|ceil)|popcount|count[lr]_(zero|one)|has_single_bit|rot[lr]|endian)",
    "optional": "std::((make_)?optional|nullopt(_t)?)",
    "new": "std::launder",
    "complex": "std::(complex|complex_literals|real|imag|arg|norm|conj|proj|polar)",
    "math_constants.h": r"CUDART_(?!(VERSION|CB|DEVICE)$)(?!\w+_(FP|BF)16$)\w+",
    "library_types.h": r"cudaDataType(_t)?|CUDA_[RC]_\d+\w+|libraryPropertyType(_t)?",
    "cuComplex.h": "(make_)?cu(Float|Double)?Complex|cuC(real|imag|add|sub|mul|div|abs|fma)f?|cuConjf?"
    "|cuComplex(DoubleToFloat|FloatToDouble)",
    "cuda.h": r"cuuint(32|64)_t|CUDA_VERSION|CU(device(ptr)?|(tex|surf)Object|context|module|function|kernel|library"
    r"|array(_format)?|mipmappedArray|stream|event|graph\w*|(address|filter)_mode|memorytype|tensorMap\w*)"
    r"|CU_(AD_FORMAT|TR_(ADDRESS|FILTER)_MODE|MEMORYTYPE|TENSOR_MAP)_\w+",
    "cufft.h": "cufft(Handle|Type|(Double)?(Real|Complex))|CUFFT_(FORWARD|INVERSE|[RCDZ]2[RCDZ])",
    "cufftXt.h": "cufft(JIT)?Callback(Load|Store)[CZRD]",
    "__cudrv/async_helpers.h": r"__(pipeline|mbarrier)_\w+|awbarrier",
    "cuda_fp8.h": r"__nv_(cvt_\w*)?(fp8|e8m0)\w*|__NV_(E4M3|E5M2|SATFINITE|NOSAT)|__nv_saturation_t",
    "cuda_fp6.h": r"__nv_(cvt_\w*)?fp6\w*",
    "cuda_fp4.h": r"__nv_(cvt_\w*)?fp4\w*",
    "cuda_bf16.h": r"(__|nv_|make_)\w*bfloat16\w*|CUDART_\w+_BF16",
    "cuda_fp16.h": r"(__|__nv_|nv_|make_)?half2?(_raw)?|__(\w+(2|_as_)half|half2|halves2|half_as_)\w*"
    r"|__(low|high)2float|__(low|high)2half2?|__h(2div|abs|add|cmadd|div|fma|isinf|isnan|max|min|mul|neg|sub"
    r"|b?(eq|ne|ge|gt|le|lt)u?)2?(_\w+)?|h2?(ceil|cos|exp(2|10)?|floor|log(2|10)?|rcp|rint|r?sqrt|sin|tanh|trunc)"
    r"(_approx)?|CUDART_\w+_FP16",
    "thrust/complex.h": "thrust::(complex|abs|arg|norm|conj|proj|polar|exp|log|log10|pow|sqrt|a?(sin|cos|tan)h?)",
    "thrust/pair.h": "thrust::(make_)?pair",
    "thrust/tuple.h": "thrust::((make_)?tuple|get|tie|tuple_(size|element))",
    "thrust/functional.h": "thrust::(plus|minus|multiplies|divides|modulus|negate|square|(not_)?equal_to|identity"
    "|(less|greater)(_equal)?|logical_(and|or|not)|bit_(and|or|xor)|(min|max)imum|project(1st|2nd)|not_fn|placeholders"
    "|(un|bin)ary_function)",
    "thrust/swap.h": "thrust::swap",
    "thrust/extrema.h": "thrust::(min|max)",
    "curand_kernel.h": r"curand(State\w*|_(init|(log_)?normal\w*|uniform\w*|poisson\w*|discrete\w*|mtgp32_\w+))"
    r"|mtgp32_\w+",
}

# Each has a header of its own, which takes less time than all of CUB.
_CUB = re.compile(
    "Block(AdjacentDifference|Discontinuity|Exchange|Histogram|Load|MergeSort|RadixRank|RadixSort|Reduce|Scan|Shuffle"
    "|Store)|Warp(Exchange|Load|MergeSort|Reduce|Scan|Store)"
)


def headers_for(names: Set[str], qualified: Set[str]) -> list[str]:
    """The headers, in include order, for device code with these undeclared identifiers and `space::name` strings."""
    # A qualified pow needs the renaming too, and a name may be written with its leading colons.
    parts = [name.removeprefix("::").split("::") for name in qualified]
    written = {"::".join(part[:2]) for part in parts}
    wanted = {*names, *written, *(["pow"] if "std::pow" in written else [])}
    found = {_header_of(name) for name in wanted}
    # libcu++ and CUB would otherwise declare int64_t first.
    if any(part[0] in ("cuda", "cub", "thrust") for part in parts):
        found.add("stdint.h")
    return [*(header for header in {**_MACROS, **_NAMES} if header in found), *_cub_headers(written)]


def defines_macro(name: str) -> bool:
    """Whether a program under nvcc would have this macro from the standard headers, and the stand-ins have it too."""
    return name in _BUILT_IN_MACROS or bool(re.fullmatch(_ANY_MACRO, name))


def header_of_macro(name: str) -> str | None:
    return _header_of(name) if defines_macro(name) else None


def _header_of(name: str) -> str | None:
    pattern, headers = _finder(name.rpartition("::")[0])
    match = pattern.fullmatch(name)
    return headers[match.lastindex - 1] if match and match.lastindex else None


@functools.cache
def _finder(space: str) -> tuple[re.Pattern[str], list[str]]:
    """One pattern for the names of a namespace, with a group for each header. Compiling them all would take longer."""
    rows = [
        (header, pattern)
        for header, pattern in (*_MACROS.items(), *_NAMES.items())
        if pattern.rpartition("::")[0] == space
    ]
    groups = ("(" + re.sub(r"\((?!\?)", "(?:", pattern) + ")" for _, pattern in rows)
    return re.compile("|".join(groups)), [header for header, _ in rows]


def _cub_headers(qualified: Set[str]) -> list[str]:
    names = sorted(name.removeprefix("cub::") for name in qualified if name.startswith("cub::"))
    # An algorithm's choices, such as BLOCK_LOAD_DIRECT, come with its class.
    classes = [name for name in names if not name.startswith(("BLOCK_", "WARP_"))]
    if not classes or not all(map(_CUB.fullmatch, classes)):
        return ["cub/cub.cuh"] if names else []
    files = [re.sub("(?<=.)(?=[A-Z])", "_", name).lower() for name in classes]
    if not all(name.lower().startswith(tuple(files)) for name in names if name not in classes):
        return ["cub/cub.cuh"]
    return [f"cub/{file.partition('_')[0]}/{file}.cuh" for file in files]
