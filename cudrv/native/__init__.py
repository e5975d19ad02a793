"""The table of C functions that `cudrv.h` describes. Its `cudrv_import` reads `table` from this package."""

from cudrv.native._table import table

__all__ = ["table"]
