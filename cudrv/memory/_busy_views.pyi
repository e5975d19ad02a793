from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")

def use_types(idle: type, busy: type) -> None: ...
def as_ndarray(function: Callable[[Any], _T], array: object) -> _T: ...
