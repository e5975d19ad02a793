"""The one frozen settings object, its `CUDRV_<NAME>` variables, and `configure`."""

import dataclasses
import operator
import os
from collections.abc import Callable
from typing import Any

from cudrv.interrupts import new_lock
from cudrv.sizes import parse_size


@dataclasses.dataclass(frozen=True)
class Settings:
    """cudrv's settings. Read and change them with `cudrv.configure`."""

    memory_limit: int | str | None = None
    """Device memory that each context may hold: bytes, or a share of the card such as "50%". None is no limit."""
    max_leases: int = 8
    """Leases that one device serves at a time."""
    plan_cache_size: int = 16
    """FFT plans that each context keeps."""
    pinned_limit: int | None = None
    """Bytes of pinned host memory that each context may hold. None is no limit."""
    allocator: str = "pool"
    """How device memory is allocated: "pool", "arena" or "direct"."""
    arena_bytes: int | str | None = None
    """The size of an arena: bytes, or a share of the card. None is the `static_blocks` of the device's profile."""
    copy_threads: int | None = None
    """Threads that share a large copy of pageable memory. None chooses by the CPUs that the process may use."""
    plan_cache_bytes: int | str | None = None
    """Device memory that each context's cached FFT plans may keep. None is 1 GiB, or the newest plan if larger."""
    debug: bool = False
    """Wait after each launch, so that a fault names its kernel. Compile with line information and access checks."""
    cache_dir: str | None = None
    """The folder of compiled kernels. None is `cudrv` in the user's cache folder."""
    cache_bytes: int = 1 << 30
    """The most bytes that `cache_dir` may hold. 0 turns the disk cache off."""


def _count(value: Any, least: int) -> int:
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        number = None
    if number is None or isinstance(value, bool) or not least <= number < 2**63:
        raise ValueError(f"expected an integer of at least {least}, got {value!r}")
    return number


def _device_size(value: Any) -> int | str:
    if not isinstance(value, str):
        return _count(value, 0)
    nbytes = parse_size(value, total=0)
    # A percentage is kept as text, because each device resolves it against its own memory.
    return value.strip() if "%" in value else _count(nbytes, 0)


def _host_size(value: Any) -> int:
    size = _device_size(value)
    if isinstance(size, str):
        raise ValueError(f"expected bytes or a size such as '2GiB', got {value!r}: only device memory has shares")
    return size


def _folder(value: Any) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path or "\0" in path:
        raise ValueError(f"expected the path of a folder, got {value!r}")
    return os.path.abspath(os.path.expanduser(path))


def _allocator_kind(value: Any) -> str:
    if not isinstance(value, str) or value not in ("pool", "arena", "direct"):
        raise ValueError(f'expected "pool", "arena" or "direct", got {value!r}')
    return value


def _flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"expected True or False, got {value!r}")
    return word in ("1", "true", "yes", "on")


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "memory_limit": _device_size,
    "max_leases": lambda value: _count(value, 1),
    "plan_cache_size": lambda value: _count(value, 0),
    "pinned_limit": _host_size,
    "allocator": _allocator_kind,
    "arena_bytes": _device_size,
    "copy_threads": lambda value: _count(value, 1),
    "plan_cache_bytes": _device_size,
    "debug": _flag,
    "cache_dir": _folder,
    "cache_bytes": _host_size,
}

_lock = new_lock()
_current: Settings | None = None
_listeners: list[Callable[[Settings], None]] = []


def _parse(name: str, value: Any, label: str) -> Any:
    try:
        return _PARSERS[name](value)
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None


def _default(name: str) -> Any:
    variable = f"CUDRV_{name.upper()}"
    text = os.environ.get(variable, "").strip()
    return _parse(name, text, variable) if text else getattr(Settings, name)


def configure(**changes: Any) -> Settings:
    """Change settings, with immediate effect. If any value is refused, nothing changes.

    Args:
        **changes: New values, by the names of the fields of `Settings`. None restores a default, which comes from the
            variable `CUDRV_<NAME>` if that is set. With no changes, the call only reads the settings.

    Returns:
        All the settings, as they now are.

    Raises:
        TypeError: No setting has such a name.
        ValueError: A value is refused.
    """
    if _current is not None and not changes:
        return _current
    if unknown := sorted(changes.keys() - _PARSERS.keys()):
        raise TypeError(f"no setting is named {', '.join(unknown)}; the settings are {', '.join(_PARSERS)}")
    with _lock:
        values = dataclasses.asdict(_current) if _current else dict.fromkeys(_PARSERS)
        values.update(changes)
        for name, value in values.items():
            if value is not None:
                values[name] = _parse(name, value, name)
            elif name in changes or _current is None:
                values[name] = _default(name)
        before, wanted = _current, Settings(**values)
        try:
            _announce(wanted)
        except BaseException:
            if before is not None:
                _announce(before)
            raise
        return wanted


def _announce(current: Settings) -> None:
    global _current
    _current = current
    for listener in _listeners:
        listener(current)


def watch(listener: Callable[[Settings], None]) -> None:
    """Call `listener` when the settings are first read from the environment, and after every change.

    Unlike `follow`, this does not read them now.
    """
    _listeners.append(listener)


def follow(listener: Callable[[Settings], None]) -> None:
    """Call `listener` with the settings now, and after every change. It refuses a change by raising."""
    with _lock:
        listener(configure())
        _listeners.append(listener)


def unfollow(listener: Callable[[Settings], None]) -> None:
    """Undo `follow`."""
    with _lock:
        if listener in _listeners:
            _listeners.remove(listener)
