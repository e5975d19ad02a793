"""`cudrv demo`: a signal's strongest frequencies, found on the GPU and checked against NumPy."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cudrv
from cudrv import sim
from cudrv.cli import picture
from cudrv.cli.wav import read_wav
from cudrv.compiler.bundled import bundled_source

FRAME = 4096
STEP = FRAME // 2
TOLERANCE = 1e-5

_FRAMES_AT_ONCE = 1024
_PEAKS = 5
# Peaks more than 60 dB under the strongest are noise, or the window's side lobes.
_FLOOR = 1e-6
_RATE = 48000
_TONES = {440.0: 0.5, 1250.0: 0.25, 6000.0: 0.125}


def synthetic_signal() -> tuple[NDArray[np.float32], int]:
    """Return one second of three tones in faint noise, and its sample rate."""
    time = np.arange(_RATE) / _RATE
    signal = np.random.default_rng(0).normal(0, 1e-3, _RATE)
    for frequency, amplitude in _TONES.items():
        signal += amplitude * np.sin(2 * np.pi * frequency * time)
    return signal.astype(np.float32)[:, None], _RATE


def hann(length: int) -> NDArray[np.float32]:
    """Return a Hann window, scaled so that a full-scale sine reaches 1 in its bin."""
    window = np.hanning(length + 2)[1:-1]
    return np.asarray(2 * window / window.sum(), np.float32)


def spectra(lease: cudrv.Lease, frame_window: cudrv.Kernel, signal: NDArray[np.float32], length: int) -> NDArray[Any]:
    """Compute the spectrum of each whole frame of `signal`."""
    count = (len(signal) - length) // STEP + 1
    window = lease.context.table(("cudrv.demo.hann", length), lambda: hann(length))
    frames = cudrv.empty((count, length), np.float32)
    frame_window(cudrv.to_device(signal), window, frames, length, STEP, count, threads=(length, count))
    return cudrv.fft.rfft(frames).to_host()


def analyse(samples: NDArray[np.float32], length: int) -> tuple[NDArray[np.float64], float]:
    """Return each bin's mean power over frames and channels, and the relative error against NumPy in float64."""
    frame_window = cudrv.compile(bundled_source("frame_window.cu"), name="frame_window.cu").kernel("frame_window")
    steps, left = divmod(len(samples) - length, STEP)
    starts = range(0, (steps + 1) * STEP, _FRAMES_AT_ONCE * STEP)
    spans = [slice(start, start + (_FRAMES_AT_ONCE - 1) * STEP + length) for start in starts]
    # The samples after the last whole step get a frame that ends with the signal.
    spans += [slice(-length, None)] * bool(left)
    count = steps + 1 + bool(left)
    power = np.zeros(length // 2 + 1)
    wrong = total = 0.0
    for channel in samples.T:
        for piece in (channel[span] for span in spans):
            found = cudrv.run(spectra, frame_window, piece, length).astype(np.complex128)
            frames = np.lib.stride_tricks.sliding_window_view(piece.astype(np.float64), length)[::STEP]
            expected = np.fft.rfft(frames * hann(length))
            power += np.sum(np.abs(found) ** 2, axis=0)
            wrong += np.sum(np.abs(found - expected) ** 2)
            total += np.sum(np.abs(expected) ** 2)
    return power / (count * samples.shape[1]), float(np.sqrt(wrong / total if total else wrong))


def peaks(power: NDArray[np.float64], bin_width: float) -> list[tuple[float, float]]:
    """Return the strongest local maxima as (hertz, dB relative to a full-scale sine), refined by a parabolic fit."""
    inner = power[1:-1]
    bins = 1 + np.flatnonzero((inner > power[:-2]) & (inner >= power[2:]) & (inner > _FLOOR * power.max()))
    level = 10 * np.log10(np.maximum(power, np.finfo(power.dtype).tiny))
    found = []
    for peak in sorted(bins, key=lambda index: -power[index])[:_PEAKS]:
        left, middle, right = level[peak - 1 : peak + 2]
        curve = left - 2 * middle + right
        shift = (left - right) / (2 * curve) if curve else 0.0
        found.append(((peak + shift) * bin_width, middle - (left - right) * shift / 4))
    return found


def _run_simulated(path: Path | None, picture_path: Path | None) -> int:
    print("No GPU was found, so this runs on cudrv's simulated GPU. `cudrv info` says what is missing.", flush=True)
    # In a new process, because looking for a GPU may have loaded the real driver into this one.
    file = [] if path is None else [str(path.absolute())]
    file += [] if picture_path is None else [f"--picture={picture_path}"]
    command = [sys.executable, "-m", "cudrv.sim", "-m", "cudrv", "demo", *file]
    # The file may be an inherited pipe, as the shell's <(...) gives.
    return subprocess.run(command, check=False, close_fds=False).returncode


def run(path: Path | None, picture_path: Path | None = None) -> int:
    if picture_path is not None:
        picture.check_format(picture_path)
    if not sim.installed() and not cudrv.device_count():
        return _run_simulated(path, picture_path)
    samples, rate = synthetic_signal() if path is None else read_wav(path)
    print(f"device: {cudrv.context().device.name}")
    origin = f"tones at {', '.join(f'{tone:g}' for tone in _TONES)} Hz" if path is None else path.name
    print(f"signal: {origin}; {len(samples)} samples at {rate} Hz, {samples.shape[1]} channel(s)")
    length = min(FRAME, len(samples))
    power, error = analyse(samples, length)
    strongest = peaks(power, rate / length)
    print("strongest frequencies:" + ("" if strongest else " none"))
    for frequency, level in strongest:
        print(f"{frequency:10.1f} Hz {level:7.1f} dB")
    agrees = error < TOLERANCE
    print(f"relative error against NumPy: {error:.1e} ({'within' if agrees else 'NOT within'} {TOLERANCE:g})")
    if picture_path is not None:
        picture.save(picture_path, samples)
        print(f"spectrogram: {picture_path}")
    return 0 if agrees else 1
