from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

def mask_of(names: Iterable[str] | None) -> int: ...

class Element:
    dtype: np.dtype[Any]

def element_of(spec: DTypeLike) -> Element: ...
