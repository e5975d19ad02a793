"""Parsing parameter types from text: the signatures that users declare, and the C++ symbols of loaded kernels."""

import re

from cudrv.compiler.types import library_types, symbols
from cudrv.compiler.types.ctype import CType, Field, Kind, pointer_to

_BUILTIN = {
    "void": (Kind.VOID, 0),
    "bool": (Kind.BOOL, 1),
    "char": (Kind.CHAR, 1),
    "float": (Kind.REAL, 4),
    "double": (Kind.REAL, 8),
    "uint": (Kind.UNSIGNED, 4),
    "ushort": (Kind.UNSIGNED, 2),
    **dict.fromkeys(("size_t", "uintptr_t"), (Kind.SIZE, 8)),
    **dict.fromkeys(("cudaTextureObject_t", "CUtexObject"), (Kind.UNSIGNED, 8)),
    **dict.fromkeys(("ptrdiff_t", "intptr_t"), (Kind.SIGNED, 8)),
    **{f"int{8 * size}_t": (Kind.SIGNED, size) for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}_t": (Kind.UNSIGNED, size) for size in (1, 2, 4, 8)},
}
_INTEGER_SIZES = {"char": 1, "short": 2, "": 4, "long": 8, "long long": 8, "__int128": 16}
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long", "__int128"}
_ALIASES = {
    "half": "__half",
    "half2": "__half2",
    "nv_bfloat16": "__nv_bfloat16",
    "cuComplex": "float2",
    "cuFloatComplex": "float2",
    "cuDoubleComplex": "double2",
}
_IGNORED = {"const", "volatile", "restrict", "__restrict", "__restrict__", "__grid_constant__"}


def parse_signature(signature: str) -> tuple[CType, ...]:
    """Parse C++ parameters such as "float a, const float* x". The size of a `struct Name` is left 0."""
    if not isinstance(signature, str):
        raise TypeError(f'a signature is text such as "float, const float*", got {type(signature).__name__}')
    return tuple(_parameter(text)[0] for text in _split(signature))


def parameter_names(signature: str) -> tuple[str, ...]:
    """Return the name of each parameter of a declared signature, or "" where it has none."""
    return tuple(_parameter(text)[1] for text in _split(signature))


def _split(signature: str) -> list[str]:
    return [] if signature.strip() in ("", "void") else symbols.split_list(signature)


def _parameter(text: str) -> tuple[CType, str]:
    parts = [part.split() for part in text.split("*")]
    words, last = ([word for word in part if word not in _IGNORED] for part in (parts[0], parts[-1]))
    name = " ".join(last) if len(parts) > 1 else ""
    found = _type(words)
    if not found and len(parts) == 1 and len(words) > 1 and not _type(words[-1:]):
        found, name = _type(words[:-1]), words[-1]
    if not found or (found.kind is Kind.VOID and len(parts) == 1) or (name and not name.isidentifier()):
        raise ValueError(
            f"signature: {text.strip()!r} is not a type that cudrv knows. It takes C's and CUDA's number and vector "
            "types, `struct Name`, and pointers to those."
        )
    for part in parts[:-1]:
        found = pointer_to(found, "const" in part)
    return found, name


def _type(words: list[str]) -> CType | None:
    if len(words) == 2 and words[0] == "struct" and re.fullmatch(r"[\w:]+", words[1]):
        return _type(words[1:]) or CType(Kind.STRUCT, 0, 1, words[1])
    name = " ".join(words)
    if builtin := _BUILTIN.get(name.removeprefix("std::")):
        return CType(*builtin, max(builtin[1], 1))
    width = " ".join(word for word in words if word not in ("signed", "unsigned", "int"))
    if words and _INTEGER_WORDS.issuperset(words) and width in _INTEGER_SIZES:
        kind = Kind.SIGNED if "unsigned" not in words else Kind.SIZE if width == "long" else Kind.UNSIGNED
        return CType(kind, _INTEGER_SIZES[width], _INTEGER_SIZES[width])
    return library_types.named(_ALIASES.get(name, name))


def of_symbol(symbol: str) -> tuple[CType, ...] | None:
    """Return the parameters that a C++ symbol spells out, with its structs and enums opaque. None if it has none."""
    listed = symbols.split_parameters(symbols.with_parameters(symbol) or "")[1]
    return None if listed is None else tuple(map(_demangled_type, _split(listed)))


def _demangled_type(text: str) -> CType:
    text = re.sub(r"( (?:const|volatile|restrict))+$", "", text.strip())
    if text.endswith(("*", "&")):
        kind = Kind.POINTER if text.endswith("*") else Kind.REFERENCE
        const = bool(re.search(r"\bconst( volatile)?( restrict)?$", text[:-1]))
        return CType(kind, 8, 8, target=_demangled_type(text[:-1]), const=const)
    if rows := re.fullmatch(r"(.*) \(\*\)(?: ?\[\d+\])+", text):
        return _demangled_type(f"{rows[1]}*")
    return _type(text.split()) or _demangled_view(text) or CType(Kind.OPAQUE, 0, 1, text)


def _demangled_view(text: str) -> CType | None:
    match, form = re.fullmatch(r"cuda::std::(?:md)?span<(.*)>", text), library_types.view_form(text)
    if not match or not form:
        return None
    (element, second, *_), (layout, extents) = symbols.split_list(match[1]), form
    index = _type([*re.findall(r"extents<([^,>]*)", second), "size_t"][0].split())
    # Where no extent is stored, some releases of libcu++ leave a gap before the strides.
    if not index or (layout == "layout_stride" and None not in extents):
        return None
    count = extents.count(None) + len(extents) * (layout == "layout_stride")
    indices, size = [Field("", 8 + at * index.size, index) for at in range(count)], 8 + count * index.size
    return library_types.view(text, _demangled_type(f"{element}*"), indices, size + -size % 8)
