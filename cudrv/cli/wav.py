"""Reading WAV files. The standard `wave` module refuses float samples, which most editors export."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_BYTE_ORDERS = {b"RIFF": "<", b"RF64": "<", b"BW64": "<", b"RIFX": ">"}
_UNKNOWN_SIZE = 0xFFFFFFFF
# What recorders leave in the header when they write to a pipe and cannot go back.
_STREAMED_SIZES = (0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, _UNKNOWN_SIZE)


def read_wav(path: Path) -> tuple[NDArray[np.float32], int]:
    """A file's samples, scaled to -1..1 with a column for each channel, and its sample rate."""
    try:
        return _parse(memoryview(path.read_bytes()))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(file: memoryview) -> tuple[NDArray[np.float32], int]:
    order = _BYTE_ORDERS.get(bytes(file[:4]))
    if order is None or bytes(file[8:12]) != b"WAVE":
        raise ValueError("not a WAV file: it does not start with a RIFF WAVE header")
    chunks = _chunks(file, order)
    if len(chunks.get(b"fmt ", b"")) < 16 or b"data" not in chunks:
        raise ValueError("the WAV file is cut short or damaged: it lacks its 'fmt ' or 'data' chunk")
    header, data = chunks[b"fmt "], chunks[b"data"]
    encoding, channels, rate, _, frame_bytes, bits = struct.unpack_from(f"{order}HHIIHH", header)
    if encoding == _EXTENSIBLE and len(header) >= 26:
        (encoding,) = struct.unpack_from(f"{order}H", header, 24)
    width = (bits + 7) // 8
    if (encoding, width) not in {(_PCM, 1), (_PCM, 2), (_PCM, 3), (_PCM, 4), (_FLOAT, 4), (_FLOAT, 8)}:
        raise ValueError(f"WAV encoding {encoding:#x} with {bits} bits is not supported; save it as PCM or float")
    if not channels or not rate or frame_bytes != channels * width:
        raise ValueError(f"the WAV header is damaged: {channels} channels, {rate} Hz, {frame_bytes} bytes a frame")
    samples = _decode(data[: len(data) - len(data) % frame_bytes], order, encoding, width)
    if not samples.size:
        raise ValueError("the WAV file has no samples")
    if not np.isfinite(samples).all():
        raise ValueError("the WAV file has samples that are infinite or not numbers")
    return samples.reshape(-1, channels), rate


def _chunks(file: memoryview, order: str) -> dict[bytes, memoryview]:
    chunks: dict[bytes, memoryview] = {}
    position = 12
    while position + 8 <= len(file):
        name, size = struct.unpack_from(f"{order}4sI", file, position)
        position += 8
        left = len(file) - position
        if name == b"data":
            if size == _UNKNOWN_SIZE and len(chunks.get(b"ds64", b"")) >= 16:
                (size,) = struct.unpack_from("<Q", chunks[b"ds64"], 8)
            elif size in _STREAMED_SIZES and not 0 < size <= left:
                size = left
            if size > left:
                raise ValueError(f"the WAV file is cut short: it has {left} of its {size} bytes of samples")
        chunks.setdefault(name, file[position : position + size])
        position += size + size % 2
    return chunks


def _decode(data: memoryview, order: str, encoding: int, width: int) -> NDArray[np.float32]:
    values: NDArray[Any]
    if encoding == _FLOAT:
        values = np.frombuffer(data, f"{order}f{width}")
    elif width == 1:
        values = np.frombuffer(data, np.uint8) / 128 - 1
    else:
        # Every width becomes the high bytes of an int32.
        raw = np.frombuffer(data, np.uint8).reshape(-1, width)
        words = np.zeros((len(raw), 4), np.uint8)
        words[:, 4 - width :] = raw if order == "<" else raw[:, ::-1]
        values = words.view("<i4").ravel().astype(np.float32) / 2**31
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
