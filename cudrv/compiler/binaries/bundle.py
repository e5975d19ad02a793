"""The file format of a bundle: a module's binaries for several architectures, with all that its checks know.

A bundle is `MAGIC`, the format's number, the file's length, the contents, and a CRC-32 of all that. The contents are
builtin types in pickle's protocol 4, which every later Python reads. They are read with no way to name a class or a
function, so opening a bundle runs none of its code.
"""

import io
import pickle
import struct
import zlib
from typing import Any, NamedTuple, NoReturn

from cudrv.compiler.binaries.binary import Binary, from_state, to_state

# As in PNG's, a transfer that changes line ends or drops the eighth bit changes this too.
MAGIC = b"\x89cudrv\r\n"
VERSION = 1
MOST_BYTES = 1 << 30

_HEADER = struct.Struct("<8sIQ")
_CHECKSUM = struct.Struct("<I")
_PROTOCOL = 4


class Bundle(NamedTuple):
    name: str
    binaries: dict[str, Binary]
    """By architecture."""
    types: dict[str, Binary]
    """What `TypeLookup` has compiled to learn the types of variables and of names, without the images."""


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it names {module}.{name}, where there may be only plain data")


def to_bytes(bundle: Bundle) -> bytes:
    state = {
        "name": str(bundle.name),
        "binaries": {str(arch): to_state(binary) for arch, binary in bundle.binaries.items()},
        "types": {str(name): to_state(binary._replace(image=b"")) for name, binary in bundle.types.items()},
    }
    pickler = pickle.Pickler(contents := io.BytesIO(), _PROTOCOL)
    # Without pickle's memo, the bytes depend on the values alone, and so a build can be reproduced.
    pickler.fast = True
    pickler.dump(state)
    nbytes = _HEADER.size + contents.tell() + _CHECKSUM.size
    if nbytes > MOST_BYTES:
        raise ValueError(f"the bundle would pass the limit of {MOST_BYTES >> 20} MiB; give fewer architectures")
    data = _HEADER.pack(MAGIC, VERSION, nbytes) + contents.getvalue()
    return data + _CHECKSUM.pack(zlib.crc32(data))


def from_bytes(data: bytes, name: str) -> Bundle:
    """Open a bundle, which errors call `name`. Raise ValueError unless it is whole."""
    if len(data) > MOST_BYTES:
        raise ValueError(f"{name} passes the limit of {MOST_BYTES >> 20} MiB for a bundle")
    if len(data) < _HEADER.size + _CHECKSUM.size:
        raise ValueError(f"{name} is a damaged bundle: it is truncated, with only {len(data)} bytes")
    _, version, nbytes = _HEADER.unpack_from(data)
    if nbytes != len(data):
        raise ValueError(f"{name} is a damaged bundle: it has {len(data)} bytes, and was written with {nbytes}")
    if _CHECKSUM.pack(zlib.crc32(memoryview(data)[: -_CHECKSUM.size])) != data[-_CHECKSUM.size :]:
        raise ValueError(f"{name} is a damaged bundle: its checksum is wrong")
    if version != VERSION:
        raise ValueError(f"{name} is a bundle of format {version}, and this cudrv reads {VERSION}. Upgrade cudrv.")
    contents = io.BytesIO(data)
    contents.seek(_HEADER.size)
    try:
        return _from_state(_PlainData(contents).load())
    except Exception as error:
        raise ValueError(f"{name} is a bundle that this cudrv cannot read, perhaps a newer one's: {error!r}") from None


def _from_state(state: dict[str, Any]) -> Bundle:
    binaries, types = ({key: from_state(each) for key, each in state[part].items()} for part in ("binaries", "types"))
    if not binaries:
        raise ValueError("it has no binary")
    return Bundle(state["name"], binaries, types)
