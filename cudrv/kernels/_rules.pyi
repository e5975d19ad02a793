from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

ABSENT: object

class Place(NamedTuple):
    """Where a launch has an array's address or a `Scalar`."""

    offset: int | None
    """In the packed arguments. It is None inside a list or a bit field."""
    value: Any
    rule: Rule
    use: int | None
    """An array's position among the launch's uses."""

class Rule:
    expected: str
    form: str
    mask: int
    writes: bool
    alignment: int
    def __init__(
        self,
        form: str,
        size: int,
        expected: str,
        *,
        writes: bool = False,
        mask: int = 0,
        alignment: int = 1,
        multiple: int = 1,
        values: range = ...,
        item_size: int = 0,
        has_pointers: bool = False,
        check_dtype: Callable[[Any], None] | None = None,
        make_element: Callable[[], Rule] | None = None,
        fields: tuple[Rule, ...] | None = None,
        element: Rule | None = None,
        unfold: Callable[[Any, set[object], bool], bytes | Sequence[object]] | None = None,
    ) -> None:
        """
        Args:
            form: The name of a form in `_rules.pxd`.
            size: The bytes of the value.
            expected: What it takes, for error messages.
            writes: Whether the kernel may write an array that is given.
            mask: The dtypes that an array may have, whatever its shape.
            alignment: An array's address must be a multiple of this.
            multiple: Its bytes must be a multiple of this.
            values: The accepted integers.
            item_size: The bytes of what a pointer points to, or 0 if that is not known.
            has_pointers: Whether there are pointers in the value, or in what it points to.
            check_dtype: Refuses the dtypes outside `mask` that do not suit an array of structs.
            make_element: For a pointer that takes a list, makes its items' rule, which may lead back to this one.
            fields: The rules of a struct's fields.
            element: The rule of an array's elements.
            unfold: `struct_values.unfolded`, with the type given.
        """
    def place(self, name: str, offset: int, bits: int, shift: int) -> None: ...

class ViewRule(Rule):
    def describe(
        self,
        layout: str,
        extents: tuple[int | None, ...],
        index_size: int,
        largest_index: int,
        extents_offset: int,
        strides_offset: int,
    ) -> None: ...
