from collections.abc import Callable
from typing import Any

from cudrv.interop._dlpack import ManagedTensor
from cudrv.interop.storage import Storage
from cudrv.ordering._access_log import ForeignStream
from cudrv.streams._selection import ContextCore, StreamCore

def install_classifier(function: Callable[[type], ArrayLibrary | None]) -> None: ...
def library_of(value: object) -> ArrayLibrary | None: ...
def says_readonly(value: object) -> bool: ...
def is_foreign(value: object) -> bool: ...

class ArrayLibrary:
    lazy: bool
    immutable: bool
    lazy_flags: int
    rounds_strides: bool
    storage_of: Callable[[Any], Storage] | None
    def __init__(
        self,
        table: object = None,
        current_stream: Callable[[int], Any] | None = None,
        lazy: bool = False,
        immutable: bool = False,
        rounds_strides: bool = False,
        storage_of: Callable[[Any], Storage] | None = None,
        note_changes: Callable[[tuple[Any, ...]], object] | None = None,
        find_fields: Callable[[Any], object] | None = None,
        find_pooled: Callable[[ContextCore, int], StreamCore | None] | None = None,
        export: Callable[[Any], object] | None = None,
        may_be_readonly: bool = False,
    ) -> None: ...
    @property
    def can_take(self) -> bool: ...
    @property
    def has_table(self) -> bool: ...
    @property
    def has_streams(self) -> bool: ...
    def share_captures(self) -> None: ...
    def take(self, value: object) -> ManagedTensor: ...
    def own_stream(self, context: ContextCore) -> StreamCore: ...
    def current_handle(self, context: ContextCore) -> int: ...
    def foreign(self, context: ContextCore, writes: bool = True) -> ForeignStream: ...
