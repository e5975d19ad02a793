"""Tensors of field elements.

An inverse of zero raises at once, except in a graph, which cannot. There the kernel writes `UNDEFINED_WORD`, every
operation passes that on, and reading it raises. The mark is in the words so that it follows views and copies, and so
that the next replay overwrites it.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

import cudrv
from cudrv import DeviceArray
from cudrv.field import arithmetic
from cudrv.field.arithmetic import Operand
from cudrv.field.words import capturing, is_graph_input

if TYPE_CHECKING:
    from cudrv.field.fields import Field

# Above this many words, a search on the device is quicker than one on the host.
_SEARCHED_ON_HOST = 1 << 18
_ZERO_INVERTED = "zero has no inverse; use inverse_or_zero() if zero should give zero"
_UNDEFINED = (
    f"this tensor depends on an inverse of zero in a graph (the word {arithmetic.UNDEFINED_WORD:#x}): {_ZERO_INVERTED}"
)


class _Memory:
    """What a tensor and its views know about the memory that they share."""

    from_captured_inverse = False
    """Whether a replay may leave an undefined word in it. Only then does `raw` wait to look for one."""


class Tensor:
    """An array of field elements on a GPU, created by `Field.tensor`, `Field.from_raw` or `Field.zeros`.

    The other operand of `+`, `-` and `*` is a 0-d tensor or one of the same shape, over the same field, its base or its
    extension; or an integer in 0..p-1; or, for an extension, four such integers.
    """

    __slots__ = ("_memory", "_words", "field")
    # This makes a NumPy scalar on the left leave the operation to this class.
    __array_ufunc__ = None

    def __init__(self, field: "Field", raw: DeviceArray) -> None:
        self.field = field
        """The field of its elements."""
        self._words, self._memory = raw, _Memory()

    @property
    def raw(self) -> DeviceArray:
        """The words, in Montgomery form. An extension's have a last axis of 4.

        Outside a capture, this waits for a tensor that was computed from a captured `inverse`, to check it.

        Raises:
            ZeroDivisionError: An element depends on an inverse of zero in a graph's replay.
            CaptureError: The tensor depends on a captured `inverse`, and the stream is capturing.
        """
        if self._memory.from_captured_inverse:
            if capturing(self._words.context):
                raise cudrv.CaptureError(
                    "this tensor depends on inverse(), and a kernel in the graph could not be told of a zero. Use "
                    "inverse_or_zero(), or take .raw after a replay."
                )
            self._check_defined()
        return self._words

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape in elements, without an extension's last axis."""
        return self._words.shape if self.field.degree == 1 else self._words.shape[:-1]

    @property
    def ndim(self) -> int:
        """The length of `shape`."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._words.size // self.field.degree

    def to_host(self) -> NDArray[np.uint32]:
        """Copy the elements to the host, waiting for the work that produces them.

        Returns:
            The integers in 0..p-1, in the form that `Field.tensor` takes.

        Raises:
            ZeroDivisionError: An element depends on an inverse of zero in a graph's replay.
        """
        base = self.field.base
        with self._words.context:
            values = cudrv.empty(self._words.shape, np.uint32)
            # A Montgomery product with the raw word 1 divides by 2^32, which leaves Montgomery form.
            words, one = Operand(base.name, self._words, False), arithmetic.constant(base, [1])
            arithmetic.combine("Multiply", words, one, values, 1)
            host = values.to_host()
        if arithmetic.has_undefined(values) if host.size > _SEARCHED_ON_HOST else host.max(initial=0) >= base.p:
            raise ZeroDivisionError(_UNDEFINED)
        return host

    def copy(self) -> "Tensor":
        """Queue a copy of the tensor.

        Returns:
            A new C-contiguous tensor.
        """
        return Tensor(self.field, self._words.copy())._computed_from(self)

    def reshape(self, *shape: int | Sequence[int]) -> "Tensor":
        """View the tensor with another shape, as `DeviceArray.reshape` does.

        Args:
            *shape: The new shape in elements, as separate integers or one sequence.

        Returns:
            A tensor that shares this one's memory.
        """
        extents: Any = shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape
        return self._view(self._words.reshape((*extents, *self.field._element_shape)))

    def __getitem__(self, key: Any) -> "Tensor":
        """Return a view, indexed by integers, slices, None and an ellipsis."""
        if self.field.degree == 1:
            return self._view(self._words[key])
        items = key if isinstance(key, tuple) else (key,)
        # Index one coefficient first, so that an error describes this tensor's shape and not that of `raw`.
        self._words[..., 0][items]
        return self._view(self._words[(*items, slice(None))])

    def __setitem__(self, key: Any, value: "Tensor") -> None:
        """Queue a copy of a tensor of the same field and shape into a view."""
        target = self[key]
        check_alike(value, target, "the assigned value")
        # After `x[key] += y`, Python assigns the view to itself.
        if (value._words.ptr, value._words.strides) != (target._words.ptr, target._words.strides):
            cudrv.memcpy_async(target._words, value._words)
            self._computed_from(value)

    def __add__(self, other: Any) -> "Tensor":
        return self._combine("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self._combine("Subtract", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self._combine("Multiply", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Any) -> "Tensor":
        return self._combine("Subtract", other, swapped=True)

    def __iadd__(self, other: Any) -> Self:
        self._combine("Add", other, in_place=True)
        return self

    def __isub__(self, other: Any) -> Self:
        self._combine("Subtract", other, in_place=True)
        return self

    def __imul__(self, other: Any) -> Self:
        self._combine("Multiply", other, in_place=True)
        return self

    def __neg__(self) -> "Tensor":
        return 0 - self

    def __pow__(self, exponent: int) -> "Tensor":
        """Raise each element to any integer power. `0 ** 0` is one, and a negative power starts with `inverse`."""
        if not isinstance(exponent, int | np.integer):
            raise TypeError(f"an exponent must be an integer, got {type(exponent).__name__}")
        exponent = operator.index(exponent)
        if exponent < 0:
            return self.inverse() if exponent == -1 else self.inverse() ** -exponent
        # Reduce modulo the group's order, but keep a positive exponent positive, so that zero stays zero.
        reduced = exponent and (exponent - 1) % (self.field.p**self.field.degree - 1) + 1
        with self._words.context:
            out = cudrv.empty(self._words.shape, np.uint32)
            arithmetic.combine("Power", self._operand(), arithmetic.exponent(reduced), out, self.field.degree)
        return Tensor(self.field, out)._computed_from(self)

    def __ipow__(self, exponent: int) -> Self:
        self[...] = self**exponent
        return self

    def inverse(self) -> "Tensor":
        """Invert each element. Outside a capture, wait for the GPU to learn whether any is zero.

        Returns:
            A new tensor of the same shape.

        Raises:
            ZeroDivisionError: An element is zero. After a graph's replay, it is raised by reading that element's
                inverse, or anything computed from it.
        """
        with self._words.context:
            found = None if capturing(self._words.context) else cudrv.zeros((), np.uint32)
            result = Tensor(self.field, arithmetic.inverse(self.field, self._words, or_zero=False, found=found))
            if found is None:
                result._memory.from_captured_inverse = True
            elif found.to_host():
                self._check_defined()
                raise ZeroDivisionError(_ZERO_INVERTED)
        return result

    def inverse_or_zero(self) -> "Tensor":
        """Invert each element, with zero for zero. This never waits for the GPU.

        Returns:
            A new tensor of the same shape.
        """
        with self._words.context:
            return Tensor(self.field, arithmetic.inverse(self.field, self._words, or_zero=True))._computed_from(self)

    def sum(self, axis: int | Sequence[int] | None = None) -> "Tensor":
        """Sum the elements over some axes.

        Args:
            axis: An axis or several; by default all.

        Returns:
            A new tensor without those axes.

        Raises:
            ValueError: An axis is out of range or repeated.
        """
        axes = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        runs: list[range] = []
        for number in sorted(axes):
            start = runs.pop().start if runs and runs[-1].stop == number else number
            runs.append(range(start, number + 1))
        words = self._words
        with words.context:
            for run in reversed(runs):
                words = arithmetic.total(self.field.base, words, run)
        return Tensor(self.field, words)._computed_from(self) if runs else self.copy()

    def _view(self, words: DeviceArray) -> "Tensor":
        view = Tensor(self.field, words)
        view._memory = self._memory
        return view

    def _computed_from(self, source: "Tensor") -> Self:
        """Note that this tensor was written from `source`, and return it."""
        if source._memory.from_captured_inverse:
            if is_graph_input(self._words):
                raise cudrv.CaptureError(
                    "this writes a result of inverse() into an input of the graph, whose replacements could not be "
                    "told of a zero. Use inverse_or_zero()."
                )
            self._memory.from_captured_inverse = True
        return self

    def _check_defined(self) -> None:
        if arithmetic.has_undefined(self._words):
            raise ZeroDivisionError(_UNDEFINED)

    def _operand(self, single: bool = False) -> Operand:
        return Operand(self.field.name, self._words, single)

    def _scalar(self, value: Any) -> Operand:
        field = self.field
        if not (isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim)):
            return arithmetic.constant(field.base, [field._word(field._checked(value, "a scalar"))])
        if field.degree == 1 or np.shape(value) != field._element_shape:
            raise TypeError(f"an array of shape {np.shape(value)} is no scalar of {field}; use {field}.tensor")
        return arithmetic.constant(field, [field._word(field._checked(part, "a coefficient")) for part in value])

    def _combine(self, operation: str, other: Any, *, swapped: bool = False, in_place: bool = False) -> "Tensor":
        field = self.field
        if type(other) is Tensor and other.field is field and not (swapped or in_place):
            is_defined = not (self._memory.from_captured_inverse or other._memory.from_captured_inverse)
            if is_defined and (words := arithmetic.combined(operation, field, self._words, other._words)) is not None:
                return Tensor(field, words)
        shape = self.shape
        if isinstance(other, Tensor):
            field, shape = self._result_with(other)
            if in_place and (field is not self.field or shape != self.shape):
                kind = TypeError if field is not self.field else ValueError
                raise kind(f"a {self.field} tensor of shape {self.shape} cannot hold a {field} result of shape {shape}")
            left, right = self._operand(self.shape != shape), other._operand(other.shape != shape)
        else:
            left, right = self._operand(), self._scalar(other)
        if swapped:
            left, right = right, left
        with self._words.context:
            out = self._words if in_place else cudrv.empty(shape + field._element_shape, np.uint32)
            arithmetic.combine(operation, left, right, out, field.degree)
        result = self if in_place else Tensor(field, out)._computed_from(self)
        return result._computed_from(other) if isinstance(other, Tensor) else result

    def _result_with(self, other: "Tensor") -> tuple["Field", tuple[int, ...]]:
        if other.field.base is not self.field.base:
            raise TypeError(f"cannot mix the fields {self.field} and {other.field}")
        if self.shape and other.shape and self.shape != other.shape:
            raise ValueError(f"the tensors' shapes must be equal, got {self.shape} and {other.shape}")
        _check_same_context(self, other)
        return other.field if self.field.degree == 1 else self.field, self.shape or other.shape

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> NoReturn:
        raise TypeError("a tensor has no truth value; look at its .to_host(), or its .size")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Tensor | int):
            raise TypeError("tensors are not compared on the GPU; compare their .to_host()")
        return NotImplemented

    __hash__ = object.__hash__

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("NumPy cannot read a tensor; copy it with .to_host()")

    def __copy__(self) -> "Tensor":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.field.from_raw, (self.raw,)

    def __repr__(self) -> str:
        return f"<cudrv.field.Tensor {self.shape} {self.field} on device {self._words.context.device.index}>"


def check_alike(given: Any, model: Tensor, name: str) -> None:
    if not isinstance(given, Tensor) or given.field is not model.field:
        got = f"a {given.field} one" if isinstance(given, Tensor) else type(given).__name__
        raise TypeError(f"{name} must be a {model.field} tensor, got {got}")
    if given.shape != model.shape:
        raise ValueError(f"{name} must have shape {model.shape}, got {given.shape}")
    _check_same_context(model, given)


def _check_same_context(first: Tensor, second: Tensor) -> None:
    if first._words.context is not second._words.context:
        # A closed context reads like the one that has replaced it.
        for each in (first, second):
            each._words.context._raw.check()
        raise ValueError(f"the tensors must be on one device, got {first._words.context} and {second._words.context}")
