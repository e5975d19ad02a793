"""Convolutions and spectrograms, against direct sums in double precision."""

import numpy as np
import pytest
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

import cudrv
from cudrv import fft
from guests import Tensor
from support import noise, relative_error, widened

both = pytest.mark.usefixtures("each_engine")


def direct(name, x, taps, mode):
    function = getattr(scipy.signal, name)
    by_row = np.vectorize(lambda *rows: function(*rows, mode, "direct"), signature="(n),(k)->(m)")
    return by_row(widened(x), widened(taps))


@both
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize(("x_dtype", "taps_dtype"), [("f4", "f4"), ("f4", "c8"), ("f4", "f8")])
def test_every_mode_and_length(mode, name, x_dtype, taps_dtype):
    for n, k in ((2100, 40), (9, 4), (4, 9), (5, 1), (1, 1)):
        x, taps = noise((2, n), x_dtype), noise(k, taps_dtype, 1)
        found, expected = getattr(fft, name)(x, taps, mode).to_host(), direct(name, x, taps, mode)
        assert (found.shape, found.dtype) == (expected.shape, np.result_type(x, taps))
        assert relative_error(found, expected) < 8 * np.finfo(found.dtype).eps


@both
def test_taps_by_row_and_every_kind_of_array(raw):
    x, taps = noise((3, 1, 20), "f4"), noise((2, 5), "f4", 1)
    expected, out = direct("convolve", x, taps, "full"), cudrv.Mirrored(np.zeros((3, 2, 24), "f4"))
    strided = cudrv.to_device(np.repeat(x, 3, -1))[..., ::3]
    for signals, given in ((raw.array(Tensor, x), taps.tolist()), (cudrv.Mirrored(x), taps), (strided, taps)):
        assert relative_error(fft.convolve(signals, given).to_host(), expected) < 1e-6
    fft.convolve(x, raw.array(Tensor, taps), out=out)
    assert relative_error(out.host(), expected) < 1e-6
    assert fft.convolve(x[:0], taps).shape == (0, 2, 24)


@both
def test_convolution_in_place():
    host, taps = noise(3000, "f4"), noise(33, "f4")
    x = cudrv.to_device(host)
    fft.convolve(x, taps, "same", out=x)
    assert relative_error(x.to_host(), np.convolve(widened(host), taps, "same")) < 1e-6


@pytest.mark.hardware("it takes the simulator minutes")
@pytest.mark.parametrize("taps", [3, 511, 3000, 8193, 50000])
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_long_signal(taps, dtype):
    x, h = noise(2**21 + 3, dtype), noise(taps, dtype, 1)
    assert relative_error(fft.convolve(x, h).to_host(), scipy.signal.fftconvolve(widened(x), widened(h))) < 1e-6


@pytest.mark.parametrize(
    ("x", "taps", "mode", "message"),
    [((4,), (2,), "most", "mode must be"), ((0,), (2,), "full", "with samples"), ((2, 4), (3, 2), "full", "broadcast")],
)
def test_convolutions_errors(x, taps, mode, message):
    with pytest.raises(ValueError, match=message):
        fft.convolve(np.ones(x), np.ones(taps), mode)


@pytest.mark.parametrize(
    ("dtype", "n", "hop", "power", "center"),
    [("f4", 32, 8, 2, False), ("f4", 75, 7, 1, True), ("c8", 16, 20, 0.3, True), ("i2", 32, 3, 2, False)],
)
def test_spectrogram(each_engine, dtype, n, hop, power, center):
    x, window = noise((2, 100), dtype), np.hanning(n)
    extended = np.pad(widened(x), ((0, 0), (n // 2 * center,) * 2), "reflect")
    frames = sliding_window_view(extended, n, -1)[:, ::hop] * window
    expected = abs((np.fft.fft if dtype == "c8" else np.fft.rfft)(frames)) ** power
    found = fft.spectrogram(x, window, hop, power=power, center=center).to_host()
    assert (found.shape, found.dtype) == (expected.shape, "f8" if dtype == "i2" else "f4")
    assert relative_error(found, expected) < 1e-6
    assert each_engine == "cufft" or fft.cache_stats().plans == (dtype == "i2")


@pytest.mark.parametrize(
    ("window", "hop", "options", "error"),
    [
        (np.ones(9), 1, {}, ValueError),
        (np.ones(16), 1, {"center": True}, ValueError),
        (np.ones(4), 0, {}, ValueError),
        (np.ones(4), 1, {"power": 0}, ValueError),
        (np.ones((1, 4)), 1, {}, ValueError),
        (np.ones(4, "c8"), 1, {}, TypeError),
        (None, 1, {}, TypeError),
    ],
)
def test_spectrograms_errors(window, hop, options, error):
    with pytest.raises(error):
        fft.spectrogram(np.ones(8), window, hop, **options)


@both
@pytest.mark.parametrize(("dtype", "parts", "n"), [("f4", 1, 32), ("f4", 2, 16), ("f8", 1, 15), ("f2", 1, 32)])
def test_istft_undoes_stft(dtype, parts, n):
    x, window = noise((2, n + 60, parts), dtype), np.hamming(n).astype("f4")
    spectrum = fft.stft(x, 6, window, onesided=parts == 1)
    found = fft.istft(spectrum, 6, window, onesided=parts == 1).to_host()
    assert (found.shape, found.dtype) == (x.shape, x.dtype)
    assert relative_error(widened(found), widened(x)) < 10 * np.finfo(dtype).eps


def test_istft_of_any_spectrum_is_the_least_squares_signal():
    spectrum, window, step = noise((5, 5), "c16"), np.blackman(8), 3
    rows = np.zeros((5, 8, 20))
    for frame in range(5):
        rows[frame, :, frame * step : frame * step + 8] = np.diag(window)
    expected = np.linalg.lstsq(rows.reshape(40, 20), np.fft.irfft(spectrum).ravel(), rcond=1e-12)[0]
    np.testing.assert_allclose(fft.istft(spectrum, step, window).to_host(), expected, atol=1e-12)
    assert fft.istft(spectrum, 10).to_host()[8:10].tolist() == [0, 0]
    with pytest.raises(ValueError, match="frames of 12 samples have 7 bins, got 5"):
        fft.istft(spectrum, step, frame_length=12)


@pytest.mark.parametrize(("dtype", "height"), [("f4", 1e-23), ("f4", 1e20), ("f8", 1e-170)])
def test_istft_with_a_window_whose_squares_are_out_of_range(dtype, height):
    x, window = noise((1, 16, 1), dtype), (np.hamming(8) * height).astype(dtype)
    assert relative_error(fft.istft(fft.stft(x, 4, window), 4, window).to_host(), x) < 20 * np.finfo(dtype).eps
