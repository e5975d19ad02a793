"""A spectrogram as a picture, for `cudrv demo --picture`."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import cudrv
from cudrv.files import replace_contents

FRAME = 1024

_MOST_COLUMNS = 2000
_LEAST_HOP = FRAME // 8
# Black is this many decibels under the strongest bin.
_RANGE = 90


def check_format(path: Path) -> str:
    """Return Pillow's name for the format that the file's suffix asks for."""
    from PIL import Image

    name = Image.registered_extensions().get(path.suffix.lower())
    if name not in ("PNG", "JPEG", "BMP", "TIFF"):
        raise ValueError(f"{path} must end in .png, .jpg, .bmp or .tiff")
    return name


def save(path: Path, samples: NDArray[np.float32]) -> None:
    """Save the channels' mean power, with time running to the right and frequency upwards."""
    from PIL import Image

    length = min(FRAME, len(samples))
    hop = max(_LEAST_HOP, -(-len(samples) // _MOST_COLUMNS))
    window = np.hanning(length + 2)[1:-1].astype(np.float32)
    # The squares of a float file's samples could overflow or vanish.
    channels = samples.T / (np.abs(samples).max() or 1)
    power = np.mean([cudrv.fft.spectrogram(channel, window, hop).to_host() for channel in channels], axis=0)
    level = 10 * np.log10(np.maximum(power / (power.max() or 1), 10 ** (-_RANGE / 10)))
    encoded = io.BytesIO()
    Image.fromarray((255 * (1 + level / _RANGE)).astype(np.uint8).T[::-1]).save(encoded, check_format(path))
    replace_contents(path, encoded.getvalue())
