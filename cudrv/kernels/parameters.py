"""Which Python values each C++ type accepts."""

import functools
from typing import Any

from cudrv.arrays._array import ArrayCore
from cudrv.arrays._dtype import mask_of
from cudrv.compiler.types.ctype import BY_NAME, INTEGER_KINDS, CType, Field, Kind, parts, pointer_of, pointer_to
from cudrv.compiler.types.ctype_table import COMPLEX_DTYPES, INTEGER_TYPES
from cudrv.compiler.types.library_types import component_of
from cudrv.errors import ArgumentError
from cudrv.kernels import layouts, struct_values
from cudrv.kernels._array_arguments import check_only
from cudrv.kernels._rules import Rule, ViewRule
from cudrv.kernels.refusal import RefusalError

_POINTER_SIZE = 8


def rule_for(ctype: CType, field: Field | None = None) -> Rule:
    """Return the rule for a parameter, or for a `field` of a struct or of a table."""
    if ctype.kind is Kind.POINTER:
        rule = _pointer_rule(ctype)
    elif ctype.kind is Kind.VIEW:
        rule = _view_rule(ctype)
    elif ctype.kind in (Kind.BOOL, *INTEGER_KINDS):
        rule = _integer_rule(ctype, field.bits if field else 0)
    elif ctype.kind in (Kind.REAL, Kind.BFLOAT):
        rule = Rule(ctype.kind.name, ctype.size, "a real number")
    elif ctype.kind is Kind.OPAQUE:
        rule = _raw_rule(ctype.size)
    else:
        rule = _struct_rule(ctype)
    if field:
        rule.place(field.name, field.offset, field.bits, field.shift)
    return rule


def check_array(pointer: CType, array: ArrayCore, what: str, *, allows_addresses: bool) -> None:
    """Raise `ArgumentError` unless a launch would take `array` for a const `pointer`."""
    rule = Rule("POINTER", _POINTER_SIZE, **_array_checks(pointer_to(pointer.element, const=True)))
    try:
        check_only(rule, array, allows_addresses)
    except RefusalError as refusal:
        raise ArgumentError(f"{what}: expected {refusal.expected or rule.expected}, got {refusal.got}") from None


def _raw_rule(size: int) -> Rule:
    """Return the rule for a parameter of which only the size is known. An array passed to it counts as written."""
    expected = f"a NumPy or ctypes value of {size} bytes" + " or an array" * (size == _POINTER_SIZE)
    unfold = functools.partial(struct_values.unfolded, CType(Kind.STRUCT, size, 1))
    expected += " (signature= gives the kernel's types)"
    return Rule("RAW", size, expected, writes=True, mask=mask_of(None), unfold=unfold)


def _integer_rule(ctype: CType, bits: int) -> Rule:
    if ctype.kind is Kind.BOOL:
        return Rule("UNSIGNED", ctype.size, "a bool, 0 or 1", values=range(2))
    bits = bits or 8 * ctype.size
    low = -(2 ** (bits - 1)) if ctype.kind in (Kind.SIGNED, Kind.CHAR) else 0
    # An enum of unknown sign takes what means the same with either.
    values = range(low, low + 2 ** (bits - (ctype.kind is Kind.ENUM and bits == 8 * ctype.size)))
    form = "SIGNED" if low else "HANDLE" if (ctype.kind, bits, ctype.name) == (Kind.UNSIGNED, 64, "") else "UNSIGNED"
    return Rule(form, ctype.size, f"an integer from {low} to {values[-1]}", values=values)


def _struct_rule(ctype: CType) -> Rule:
    given: dict[str, Any] = {
        "unfold": functools.partial(struct_values.unfolded, ctype),
        "has_pointers": struct_values.has_pointers(ctype),
    }
    if ctype.kind is Kind.ARRAY:
        element = rule_for(ctype.element, Field("", 0, ctype.element))
        return Rule("ARRAY", ctype.size, f"a sequence for {ctype}", element=element, **given)
    if ctype.kind is Kind.TENSOR_MAP:
        return Rule("TENSOR_MAP", ctype.size, f"a cudrv.TensorMap, a CUtensorMap or {ctype.size} bytes", **given)
    if ctype.fields is None:
        return Rule("STRUCT", ctype.size, f"a NumPy record, ctypes structure or bytes of {ctype.size} bytes", **given)
    given["fields"] = tuple(rule_for(field.type, field) for field in ctype.fields)
    if ctype.kind is Kind.COMPLEX or ctype.name in ("float2", "double2"):
        return Rule("COMPLEX", ctype.size, "a complex number or a pair", **given)
    expected = f"{ctype} as a dict, tuple, dataclass or record, or as {ctype.size} bytes"
    return Rule("BY_NAME" if ctype.layout == BY_NAME else ctype.kind.name, ctype.size, expected, **given)


def _view_rule(view: CType) -> Rule:
    rule = ViewRule("VIEW", view.size, **_array_checks(pointer_of(view)))
    arrays = {field.name: field for field in (view.fields or ())[1:]}
    index = next((field.type.element for field in arrays.values()), CType(Kind.SIGNED, 8, 8))
    most = 2 ** (8 * index.size - (index.kind in (Kind.SIGNED, Kind.CHAR))) - 1
    offsets = [arrays[name].offset if name in arrays else 0 for name in ("extents", "strides")]
    rule.describe(view.layout, view.extents, index.size, min(most, 2**63 - 1), *offsets)
    return rule


def _pointer_rule(pointer: CType) -> Rule:
    checks, target = _array_checks(pointer), pointer.element
    holds_arrays = any(each.kind in (Kind.POINTER, Kind.TENSOR_MAP) for each in parts(target))
    may_hold_textures = any((each.kind, each.size) == (Kind.UNSIGNED, 8) for each in parts(target))
    # What a kernel writes to a list's table is lost, which matters unless that has only the list's own addresses.
    if target.kind is Kind.POINTER or (pointer.const and (holds_arrays or may_hold_textures)):
        checks["make_element"] = functools.partial(rule_for, target, Field("", 0, target))
    if holds_arrays:
        listed = f"a list of {'arrays' if target.kind is Kind.POINTER else target}"
        checks["expected"] = (
            listed if "make_element" in checks else f"an array of {target} (a const pointer takes a list)"
        )
    return Rule("TABLE" if holds_arrays else "POINTER", _POINTER_SIZE, **checks)


def _array_checks(pointer: CType) -> dict[str, Any]:
    """Return the arguments of `Rule` that say which arrays a pointer takes."""
    target = pointer.element
    checks: dict[str, Any] = {"writes": not pointer.const, "alignment": target.alignment, "item_size": target.size}
    if target.kind in (Kind.VOID, Kind.OPAQUE):
        return checks | {"expected": "an array", "mask": mask_of(None)}
    checks["has_pointers"] = struct_values.has_pointers(target)
    component = component_of(target)
    if target.fields is not None or target.kind is Kind.ARRAY:
        checks["check_dtype"] = functools.partial(layouts.check_elements, target)
    if dtypes := layouts.number_dtypes(component or target):
        if dtypes[0] in COMPLEX_DTYPES and component and len(target.fields or ()) % 2 == 0:
            dtypes.append(COMPLEX_DTYPES[dtypes[0]])
        article = "an" if dtypes[0].startswith("i") else "a"
        return checks | {"expected": f"{article} {' or '.join(dtypes)} array", "mask": mask_of(dtypes)}
    if "check_dtype" in checks:
        # Bytes are the raw form of any struct.
        return checks | {"expected": f"an array of {target}", "mask": mask_of(["uint8"]), "multiple": target.size}
    expected = f"a record or integer array of whole {target.size}-byte elements"
    return checks | {"expected": expected, "mask": mask_of(["record", *INTEGER_TYPES]), "multiple": target.size}
