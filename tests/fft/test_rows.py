"""Transforms that cudrv's own row kernel does, against NumPy in double precision."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cudrv
from cudrv import fft
from support import SLOW_MS, examples, layouts, noise, relative_error, slow, widened

pytestmark = pytest.mark.usefixtures("own_kernels")
TOLERANCE = 5e-7
LENGTHS = [16, 32, 64, 400, 512, 1009, 75, 262, *map(slow, (128, 256, 1000, 1024, 2048, 4096, 8192, 16384, 343, 4093))]


def check(found, expected):
    assert found.shape == expected.shape
    assert relative_error(found.to_host(), expected) < TOLERANCE
    assert fft.cache_stats().plans == 0


@pytest.mark.parametrize("n", LENGTHS)
def test_each_kind_of_row(n):
    z, x, h = noise((3, n), "c8"), noise((3, n), "f4"), noise(n, "c8", 1)
    bins, half = n // 2 + 1, noise((3, n // 2 + 1), "c8")
    check(fft.ifft(z), np.fft.ifft(widened(z)))
    check(fft.rfft(x, norm="ortho"), np.fft.rfft(widened(x), norm="ortho"))
    check(fft.irfft(half, n), np.fft.irfft(widened(half), n))
    check(fft.apply_filter(z, h), np.fft.ifft(np.fft.fft(widened(z)) * h))
    check(fft.apply_filter(x, h[:bins]), np.fft.irfft(np.fft.rfft(widened(x)) * h[:bins], n))


@pytest.mark.hardware("it takes the simulator minutes")
@pytest.mark.parametrize("n", [1024, 4096, 16384, 400, 1000, 1009])
def test_error_is_within_twice_cuffts(n):
    z, x = noise((32, n), "c8"), noise((32, n), "f4")
    for host, name, kind in ((z, "fft", "c2c"), (x, "rfft", "r2c")):
        expected = getattr(np.fft, name)(widened(host), norm="forward")
        ours = getattr(fft, name)(host, norm="forward").to_host()
        theirs = widened(fft.plan(host.shape, host.dtype, kind=kind).execute(host).to_host()) / n
        assert relative_error(ours, expected) < 2 * relative_error(theirs, expected)


def test_plain_transform_stays_with_cufft():
    fft.fft(noise((2, 64), "c8"))
    assert fft.cache_stats().plans == 1


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_bad_row_leaves_its_neighbours_alone(bad):
    x, h = noise((4, 64), "f4"), noise(33, "c8")
    expected = np.fft.irfft(np.fft.rfft(widened(x)) * h)
    x[1, 5] = bad
    assert relative_error(fft.apply_filter(x, h).to_host()[[0, 2, 3]], expected[[0, 2, 3]]) < TOLERANCE


def test_responses_by_row_and_broadcast_signals():
    x, h = noise((3, 1, 32), "c8"), noise((5, 32), "f8")
    check(fft.apply_filter(x, h), np.fft.ifft(np.fft.fft(widened(x)) * h))
    check(fft.apply_filter(x.real[0, 0], h[:, :17]), np.fft.irfft(np.fft.rfft(widened(x.real[0, 0])) * h[:, :17]))


@settings(max_examples=examples(60))
@given(st.data())
def test_any_layout_length_and_dtype(data):
    name = data.draw(st.sampled_from(["fft", "ifft", "rfft", "irfft"]))
    dtype = data.draw(st.sampled_from(["f4", "f2"] if name == "rfft" else ["c8", "c8", "f4"]))
    shape = (data.draw(st.integers(1, 3)), 2, data.draw(st.sampled_from([17, 31, 32, 40])))
    layout = data.draw(layouts(shape))
    host = noise(layout.base_shape, dtype)
    expected = getattr(np.fft, name)(widened(layout.view(host)), 32, norm="ortho")
    out_layout, out_dtype = data.draw(layouts(expected.shape)), "f4" if name == "irfft" else "c8"
    base, wanted = cudrv.zeros(out_layout.base_shape, out_dtype), np.zeros(out_layout.base_shape, expected.dtype)
    out_layout.view(wanted)[...] = expected
    getattr(fft, name)(layout.view(cudrv.to_device(host)), 32, norm="ortho", out=out_layout.view(base))
    assert relative_error(base.to_host(), wanted) < TOLERANCE


def test_in_place_and_overlapping():
    host, h = noise((9, 32), "c8"), noise(32, "c8", 1)
    expected = np.fft.ifft(np.fft.fft(widened(host)) * h)
    x = cudrv.to_device(host)
    check(fft.apply_filter(x, h, out=x), expected)
    x = cudrv.to_device(host)
    check(fft.apply_filter(x[:-1], h, out=x[1:]), expected[:-1])


def test_ordered_and_captured(common):
    host = noise((2, 262), "f4")
    source, x = cudrv.to_device(host), cudrv.zeros(host.shape, "f4")
    fft.rfft(x)
    with cudrv.capture() as graph:
        result = fft.rfft(x)
    common.kernel("slow_copy")(source, x, x.size, SLOW_MS, threads=x.size, stream=cudrv.Stream())
    graph.launch(cudrv.Stream())
    check(result, np.fft.rfft(widened(host)))


def test_small_first_call_compiles_no_row_kernel(monkeypatch, compilations):
    monkeypatch.setattr(fft.native.rows, "_LEAST_BYTES", 4 << 20)
    fft.fft(noise((8, 1009), "c8"))
    assert compilations == []
    fft.apply_filter(noise((8, 2048), "c8"), noise(2048, "c8"))
    assert "fft_rows.cu" not in [name for _, name, *_ in compilations]
