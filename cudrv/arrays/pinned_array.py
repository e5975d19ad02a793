"""`PinnedArray`: a NumPy array that waits for the GPU's work on the bytes that it is about to touch."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cudrv.arrays.views import indexed
from cudrv.memory._busy_views import as_ndarray
from cudrv.memory._host_memory import await_host, pinned_memory_of, wait_before_buffers, wait_in_calls, watch
from cudrv.ordering._access_log import AccessLog

# ndarray's methods that touch the elements. Most others go through ufuncs.
_READING = """
    all any argmax argmin argpartition argsort astype choose clip compress conj conjugate copy cumprod cumsum diagonal
    dot dump dumps flatten item max mean min nonzero prod repeat round searchsorted std sum take tobytes tofile tolist
    trace var __bool__ __complex__ __contains__ __copy__ __deepcopy__ __float__ __format__ __index__ __int__
    __reduce__ __reduce_ex__ __repr__ __str__
"""
_WRITING = "byteswap fill partition put setfield sort __dlpack__"
_VIEWING = "T getfield imag mT ravel real reshape squeeze swapaxes transpose"
# NumPy's functions that may write their first argument, and the keywords with which others do.
_WRITERS = {"copyto", "fill_diagonal", "nan_to_num", "place", "put", "put_along_axis", "putmask", "apply_along_axis"}
_MAY_OVERWRITE = {"median", "percentile", "quantile", "nanmedian", "nanpercentile", "nanquantile"}
# Those that do not touch the elements.
_DESCRIBING = {"shape", "ndim", "size", "empty_like", "zeros_like", "ones_like", "may_share_memory", "shares_memory"}


class PinnedArray(np.ndarray[Any, Any]):
    """What `pinned_empty` returns. A read waits for queued writes to those bytes, and a write for queued reads too."""

    __slots__ = ("_view",)
    _view: AccessLog

    def __array_finalize__(self, parent: Any) -> None:
        watch(self, parent)

    def __getitem__(self, key: Any) -> Any:
        values, key = plain(self), ready(key, False)
        await_host(reached := _reached(values, key), False)
        result = values[key]
        if isinstance(result, np.void) and result.dtype.names:
            # A record is a view that cannot wait.
            wait_in_calls(values, reached)
        elif pinned_memory_of(result):
            # The view is then no `BusyArray`, so any code takes it, as in `file.readinto(pinned[0])`.
            await_host(reached, True)
        if isinstance(result, np.ndarray) and not result.size:
            result = _where_it_was_cut(result, values, key)
        return _guarded(result)

    def __setitem__(self, key: Any, value: Any) -> None:
        values, key, value = plain(self), ready(key, False), ready(value, False)
        await_host(_reached(values, key), True)
        values[key] = value

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(plain(self))))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        operands = [ready(item, method == "at" and not index) for index, item in enumerate(inputs)]
        return _call(getattr(ufunc, method), operands, keywords)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, keywords: Any) -> Any:
        name = function.__name__
        if name in _DESCRIBING:
            return function(*map(plain, args), **{key: plain(value) for key, value in keywords.items()})
        writes = name in _WRITERS or (name in _MAY_OVERWRITE and len(args) + len(keywords) > 1)
        # Any later argument may be an `out`.
        operands = [ready(item, writes or index > 0) for index, item in enumerate(args)]
        # This is the function itself, which does not come back here for arrays that `ready` could not reach.
        return _call(getattr(function, "_implementation", function), operands, keywords)

    # A plain array lets the other side, such as a `matrix` or a tensor, decide what these mean.

    def __mul__(self, other: Any) -> Any:
        return ready(self, False) * ready(other, False)

    def __eq__(self, other: Any) -> Any:
        return ready(self, False) == ready(other, False)

    def __ne__(self, other: Any) -> Any:
        return ready(self, False) != ready(other, False)

    def view(self, *args: Any, **keywords: Any) -> Any:
        """Do `ndarray.view`. `view(np.ndarray)` gives a plain view, which never waits."""
        result = plain(self).view(*args, **keywords)
        if any(given is np.ndarray for given in (*args, *keywords.values())):
            return result
        if type(result) is not np.ndarray:
            wait_in_calls(result, result)
        return _guarded(result)


def plain(value: Any) -> Any:
    """Return a plain view if `value` is a pinned array, with no wait."""
    return as_ndarray(np.asarray, value) if isinstance(value, PinnedArray) else value


def ready(value: Any, writes: bool) -> Any:
    """Return `value` with plain views in place of the pinned arrays in it, after waiting until they can be used."""
    if type(value) in (tuple, list):
        return type(value)(ready(item, writes) for item in value)
    if isinstance(value, PinnedArray):
        await_host(value := plain(value), writes)
    return value


def _guarded(result: Any) -> Any:
    """Make views of pinned memory wait too. New arrays stay plain."""
    if type(result) in (tuple, list) and result and isinstance(result[0], np.ndarray):
        return type(result)(map(_guarded, result))
    return result.view(PinnedArray) if type(result) is np.ndarray and pinned_memory_of(result) else result


def _where_it_was_cut(empty: NDArray[Any], array: NDArray[Any], key: Any) -> NDArray[Any]:
    """NumPy puts an empty slice at the start of its axis, but a kernel may take `array[n:]` as the end of a range."""
    if (memory := pinned_memory_of(array)) is None:
        return empty
    try:
        offset = indexed(array.shape, array.strides, key)[0]
    except TypeError:
        # An advanced index gives no view.
        return empty
    whole = np.asarray(memory)
    offset = min(max(array.ctypes.data + offset - whole.ctypes.data, 0), whole.nbytes)
    moved: NDArray[Any] = np.ndarray(empty.shape, empty.dtype, whole, offset)
    moved.flags.writeable = empty.flags.writeable
    return moved


def _reached(array: NDArray[Any], key: Any) -> NDArray[Any]:
    """Return a view with every element that `key` selects. From the first index array on, it has whole axes."""
    basic = tuple(itertools.takewhile(_is_basic, items := key if isinstance(key, tuple) else (key,)))
    if not any(item is ... for item in basic):
        return array[(*basic, ...)]
    return array[basic] if len(basic) == len(items) else array


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or type(item) is int or isinstance(item, np.integer | slice)


def _call(function: Callable[..., Any], operands: list[Any], keywords: dict[str, Any]) -> Any:
    given = {key: ready(value, key != "where") for key, value in keywords.items()}
    result, out, plain_out = function(*operands, **given), keywords.get("out"), given.get("out")
    if isinstance(out, tuple) and isinstance(plain_out, tuple) and len(out) == 1:
        (out,), (plain_out,) = out, plain_out
    return out if result is plain_out else _guarded(result)


def _viewing_method(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method that gives a view where it can, and otherwise a copy."""

    @functools.wraps(method)
    def viewing(self: PinnedArray, /, *args: Any, **keywords: Any) -> Any:
        result = method(plain(self), *args, **keywords)
        return _guarded(result) if pinned_memory_of(result) else method(ready(self, False), *args, **keywords)

    return viewing


def _waiting_method(name: str, writes: bool) -> Callable[..., Any]:
    method = getattr(np.ndarray, name)

    @functools.wraps(method)
    def waiting(self: PinnedArray, /, *args: Any, **keywords: Any) -> Any:
        return _call(method, [ready(self, writes), *ready(args, True)], keywords)

    return waiting


def _flat(array: PinnedArray) -> Any:
    """The iterator holds a plain view, and cannot wait."""
    wait_in_calls(values := plain(array), values)
    return values.flat


def _waiting_property(name: str, getter: Callable[[PinnedArray], Any]) -> property:
    inherited = getattr(np.ndarray, name)
    return property(
        getter, lambda self, value: inherited.__set__(ready(self, True), ready(value, False)), doc=inherited.__doc__
    )


for _name in (*_READING.split(), *_WRITING.split()):
    setattr(PinnedArray, _name, _waiting_method(_name, _name in _WRITING.split()))
for _name in _VIEWING.split():
    if callable(_member := getattr(np.ndarray, _name)):
        setattr(PinnedArray, _name, _viewing_method(_member))
    else:
        setattr(PinnedArray, _name, _waiting_property(_name, _viewing_method(_member.__get__)))
PinnedArray.flat = _waiting_property("flat", _flat)  # type: ignore[assignment]
wait_before_buffers(PinnedArray)
