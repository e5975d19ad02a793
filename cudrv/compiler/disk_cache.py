"""The disk cache's files.

A file is `MAGIC`, a checksum of its own name and its payload, and the payload: byte strings, each after its length.
Readers take no lock, since a file appears whole, by a rename. Writers lock a ledger that holds the folder's size, so
that they need to list the folder only when it is full, or after a write that did not finish.
"""

import contextlib
import fcntl
import os
import re
import stat
import time
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cudrv import settings
from cudrv.files import TooLargeError, open_plain, read_limited, remove_abandoned, write_atomically

try:
    # hashlib gives the same function, after loading OpenSSL for longer than a hit takes.
    from _blake2 import blake2b
except ImportError:
    from hashlib import blake2b

MAGIC = b"cudrv cache 5\n"
BINARY, PROBE_RESULT = ".bin", ".note"
"""The endings of files' names. A probe result has facts that are slow to find, such as which NVRTC is installed."""

DIGEST_BYTES = 20
_LENGTH_BYTES = 8
_LEDGER = "cudrv-cache-size"
_LEDGER_BYTES = 20
# `cache_dir` may hold other things, which are never touched. Earlier releases left the names that end in .part.
_OURS = rf"[0-9a-f]{{{2 * DIGEST_BYTES}}}(\{BINARY}|\{PROBE_RESULT})(\.[0-9a-f]+\.part)?"
_LOCK_SECONDS = 5.0
_KEPT_SHARE = 0.9

_last_limit = settings.Settings.cache_bytes
_warned: set[str] = set()


class File(NamedTuple):
    used: int
    nbytes: int
    path: str


def pack(fields: Iterable[bytes | str]) -> bytes:
    encoded = (field.encode(errors="surrogatepass") if isinstance(field, str) else field for field in fields)
    return b"".join(part for field in encoded for part in (len(field).to_bytes(_LENGTH_BYTES), field))


def unpack(data: bytes) -> list[bytes]:
    fields, end = [], 0
    while end < len(data):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start])
        fields.append(data[start:end])
    return fields


def digest(*fields: bytes | str) -> str:
    return blake2b(pack(fields), digest_size=DIGEST_BYTES).hexdigest()


def head(name: str, payload: bytes) -> bytes:
    return MAGIC + digest(name, payload).encode()


def folder() -> str:
    if chosen := settings.configure().cache_dir:
        return chosen
    home = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(home if os.path.isabs(home) else os.path.expanduser("~/.cache"), "cudrv")


def read(name: str) -> bytes | None:
    """Return a file's payload, or None if it is missing, damaged, too large, or open to another user's writes."""
    if not (limit := settings.configure().cache_bytes):
        return None
    try:
        with open(os.path.join(folder(), name), "rb", 0, opener=open_plain) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
                return None
            if not (found := file.read(len(MAGIC) + 2 * DIGEST_BYTES)).startswith(MAGIC):
                return None
            payload = read_limited(file, limit, "a cache entry")
            if found != head(name, payload):
                return None
            # Eviction goes by this time.
            with contextlib.suppress(OSError):
                os.utime(file.fileno())
            return payload
    except (OSError, TooLargeError):
        return None


def write(name: str, payload: bytes) -> None:
    if settings.configure().cache_bytes:
        add(name, head(name, payload) + payload)


def files() -> list[File]:
    """The cache's files, from the one used longest ago."""
    found = []
    with contextlib.suppress(FileNotFoundError), os.scandir(folder()) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                if re.fullmatch(_OURS, entry.name) and not entry.is_dir(follow_symlinks=False):
                    status = entry.stat(follow_symlinks=False)
                    found.append(File(status.st_mtime_ns, status.st_size, entry.path))
    return sorted(found)


def add(name: str, data: bytes) -> None:
    """A folder that cannot be written costs one warning, and nothing more."""
    place = folder()
    if len(data) + _LEDGER_BYTES > settings.configure().cache_bytes:
        return
    try:
        if not os.path.isabs(place):
            raise FileNotFoundError("this user has no home folder")
        os.makedirs(place, 0o700, exist_ok=True)
        with _ledger() as ledger:
            used = _make_room(ledger, len(data))
            # If this process is killed now, the next writer finds no size. It then lists the folder and cleans up.
            os.pwrite(ledger, b"?", 0)
            write_atomically(os.path.join(place, name), data, 0o600, sync=False)
            _record(ledger, used + len(data))
    except OSError as error:
        if place not in _warned:
            _warned.add(place)
            message = f"cudrv cannot keep compiled kernels in {place} ({error}). Set CUDRV_CACHE_DIR to another folder."
            warnings.warn(message, RuntimeWarning, stacklevel=1)


def trim() -> None:
    with contextlib.suppress(OSError), _ledger() as ledger:
        _record(ledger, _make_room(ledger, 0))


def clear() -> None:
    if os.path.isdir(folder()):
        with _ledger() as ledger:
            remove_abandoned(folder())
            for file in files():
                _remove(file)
            _record(ledger, 0)


@contextlib.contextmanager
def _ledger() -> Iterator[int]:
    ledger = os.open(os.path.join(folder(), _LEDGER), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        _lock(ledger)
        yield ledger
    finally:
        # A child that was forked meanwhile would keep the lock past the close.
        with contextlib.suppress(OSError):
            fcntl.flock(ledger, fcntl.LOCK_UN)
        os.close(ledger)


def _lock(ledger: int) -> None:
    """The lock only keeps the size exact. So go on without it where there are no locks, or its holder is stuck."""
    deadline = time.monotonic() + _LOCK_SECONDS
    with contextlib.suppress(OSError):
        while time.monotonic() < deadline:
            try:
                return fcntl.flock(ledger, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.002)


def _make_room(ledger: int, nbytes: int) -> int:
    """Evict files until `nbytes` more fit, and return the size of the rest."""
    room = settings.configure().cache_bytes - _LEDGER_BYTES - nbytes
    text = os.pread(ledger, _LEDGER_BYTES, 0)
    used = int(text) if len(text) == _LEDGER_BYTES and text.isdigit() else None
    return _evict(room) if used is None or used > room else used


def _record(ledger: int, used: int) -> None:
    os.pwrite(ledger, b"%0*d" % (_LEDGER_BYTES, used), 0)


def _evict(room: int) -> int:
    """Bring the files' size within `room`, with some to spare, and return it."""
    remove_abandoned(folder())
    found = files()
    used = sum(file.nbytes for file in found)
    if used > room:
        for file in found:
            _remove(file)
            used -= file.nbytes
            if used <= _KEPT_SHARE * room:
                break
    return used


def _remove(file: File) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(file.path)


def follow_limit(now: settings.Settings) -> None:
    """Trim the cache when `cache_bytes` changes."""
    global _last_limit
    changed, _last_limit = now.cache_bytes != _last_limit, now.cache_bytes
    if changed and now.cache_bytes:
        trim()
