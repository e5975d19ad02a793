"""The disk cache's files, and reading them. `cache_writes.py` adds and removes them.

A file is `MAGIC`, a checksum of its own name and its payload, and the payload: byte strings, each after its length.
"""

import contextlib
import os
import stat
from collections.abc import Iterable

from cudrv import settings

try:
    # hashlib gives the same function, after loading OpenSSL for longer than a hit takes.
    from _blake2 import blake2b
except ImportError:
    from hashlib import blake2b

MAGIC = b"cudrv cache 1\n"
BINARY, NOTE = ".bin", ".note"
"""The endings of files' names. A note has facts about the machine that are slow to find."""

DIGEST_BYTES = 20
_LENGTH_BYTES = 8
_last_limit = settings.Settings.cache_bytes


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
    """A file's payload; None if it is missing, damaged, of another format, or open to another user's writes."""
    if not settings.configure().cache_bytes:
        return None
    try:
        with open(os.open(os.path.join(folder(), name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
                return None
            found, payload = file.read(len(MAGIC) + 2 * DIGEST_BYTES), file.readall()
            if found != head(name, payload):
                return None
            # Eviction goes by this time.
            with contextlib.suppress(OSError):
                os.utime(file.fileno())
            return payload
    except OSError:
        return None


def write(name: str, payload: bytes) -> None:
    if settings.configure().cache_bytes:
        from cudrv.compiler import cache_writes

        cache_writes.add(name, head(name, payload) + payload)


def _follow_limit(now: settings.Settings) -> None:
    global _last_limit
    changed, _last_limit = now.cache_bytes != _last_limit, now.cache_bytes
    if changed and now.cache_bytes:
        from cudrv.compiler import cache_writes

        cache_writes.trim()


settings.watch(_follow_limit)
