"""What a forked child does with the state that it has inherited: it releases nothing, and refuses to use it."""

import os

from cudrv._api import driver
from cudrv._hot import native, selection, torch_watch
from cudrv.runtime.context import all_contexts


def _disown() -> None:
    if driver.note_fork():
        native.disable()
        torch_watch.stop()
        selection.forget_contexts()
        for context in all_contexts():
            context.allocator._suspect()


os.register_at_fork(after_in_child=_disown)
