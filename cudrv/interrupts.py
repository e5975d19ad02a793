"""Making compiled context managers, locks among them, safe against Ctrl-C on every version of Python."""

import _thread
import sys
import threading


def protect(*kinds: type) -> None:
    """Make sure that `with` calls `__exit__` of these compiled classes whenever their `__enter__` has returned."""
    if sys.version_info >= (3, 14):
        from cudrv._interrupted_with import replace_methods

        for kind in kinds:
            replace_methods(kind)


class _ProtectedLock(_thread.RLock):  # type: ignore[misc]
    __slots__ = ()


def new_lock() -> threading.RLock:
    """Return a reentrant lock that Ctrl-C cannot leave held by a `with` block."""
    return _ProtectedLock()


protect(_ProtectedLock)
