from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

def mask_of(names: Iterable[str] | None) -> int: ...

class DTypeInfo:
    dtype: np.dtype[Any]
    bit: int

def dtype_info_of(spec: DTypeLike) -> DTypeInfo: ...
