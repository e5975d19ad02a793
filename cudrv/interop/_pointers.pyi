from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.views import ShapeLike

def wrap_pointer(
    ptr: object, shape: ShapeLike, dtype: DTypeLike, strides: Sequence[int] | None, readonly: bool, owner: object
) -> DeviceArray: ...
def follow_libraries(array: DeviceArray, libraries: list[Any]) -> None: ...
