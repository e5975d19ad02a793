"""Users' callbacks."""

import ctypes

import numpy as np
import pytest

import cudrv
from cudrv import fft
from cudrv.bindings import cufft, nvjitlink, nvrtc
from support import KERNELS, SLOW_MS, noise, relative_error, widened

SOURCE = (KERNELS / "callbacks.cu").read_text()


def callback(name, data=None):
    return fft.Callback(SOURCE, name, data)


def test_load_and_store_from_one_source():
    host, window = noise((3, 16), "c8"), np.hanning(16).astype("f4")
    plan = fft.plan(host.shape, "c8", load=callback("windowed", window), store=callback("halved"))
    assert relative_error(plan.execute(host).to_host(), np.fft.fft(widened(host) * window) / 2) < 1e-6
    assert relative_error(plan.execute(host, inverse=True).to_host(), np.fft.ifft(widened(host) * window) * 8) < 1e-6


@pytest.mark.parametrize(("dtype", "real"), [("f4", "float"), ("f8", "double")])
def test_real_sides(dtype, real):
    samples = noise((2, 100), "i2")
    forward = fft.plan(samples.shape, dtype, kind="r2c", load=callback(f"from_shorts<{real}>", samples))
    spectrum = forward.execute(cudrv.empty(samples.shape, dtype))
    assert relative_error(spectrum.to_host(), np.fft.rfft(samples)) < 1e-6
    back = fft.plan(samples.shape, dtype, kind="c2r", store=callback(f"negated<{real}>"))
    assert relative_error(back.execute(spectrum).to_host(), -100.0 * samples) < 1e-6


def test_data_is_ordered_like_any_array(common):
    host, streams = noise((3, 16), "c8"), [cudrv.Stream() for _ in range(3)]
    window, powers, x = cudrv.zeros(16, "f4"), cudrv.zeros(host.shape, "f4"), cudrv.to_device(host)
    plan = fft.plan(host.shape, "c8", load=callback("windowed", window), store=callback("power::keep", powers))
    common.kernel("spin")(SLOW_MS, threads=1, stream=streams[0])
    window.fill(2, stream=streams[0])
    plan.execute(x, stream=streams[1])
    assert relative_error(powers.to_host(stream=streams[2]), np.abs(np.fft.fft(2 * widened(host))) ** 2) < 1e-6


def test_cache_tells_callbacks_apart_and_compiles_each_once(monkeypatch):
    host, windows = noise(16, "c8"), [cudrv.full(16, value, "f4") for value in (2, 3)]
    fft.clear_cache()
    fft.plan(16, "c8", load=callback("windowed", windows[0]))
    before = fft.cache_stats().creations
    monkeypatch.setattr(nvrtc, "compile", lambda *_: pytest.fail("it compiled again"))
    for data, scale in [(windows[0][:], 2), (windows[1], 3), (ctypes.c_void_p(windows[1].ptr), 3)]:
        result = fft.plan(16, "c8", load=callback("windowed", data)).execute(host)
        assert relative_error(result.to_host(), scale * np.fft.fft(widened(host))) < 1e-6
    assert relative_error(fft.fft(host).to_host(), np.fft.fft(widened(host))) < 1e-6
    assert fft.cache_stats().creations == before + 3


@pytest.mark.parametrize(
    ("library", "version", "message"),
    [(cufft, (11, 2, 1), r"cuFFT 11\.2\.1 has no LTO callbacks"), (nvjitlink, (12, 3), r"nvJitLink 12\.3 cannot link")],
)
def test_old_library_is_named(monkeypatch, library, version, message):
    monkeypatch.setattr(library, "version", lambda: version)
    with pytest.raises(cudrv.UnavailableError, match=message):
        fft.plan(24, "c8", store=callback("halved"))


def test_bad_input_names_its_cause():
    for call, error, message in [
        (lambda: fft.plan(8, "c16", store=callback("halved")), cudrv.CompileError, "must be.*halved.*double2 value"),
        (lambda: fft.plan(8, "c8", load=callback("halved")), cudrv.CompileError, "load callback of this plan must be"),
        (lambda: fft.plan(8, "f8", kind="c2r", store=callback("negated<float>")), cudrv.CompileError, "double value"),
        (lambda: fft.plan(8, "c8", store=callback("missing")), cudrv.CompileError, '"missing" is undefined'),
        (lambda: fft.plan(8, "c8", store=fft.Callback("\n\nwrong", "f")), cudrv.CompileError, r"callback\.cu\(3\)"),
        (lambda: fft.plan(8, "f2", store=callback("halved")), ValueError, "no callbacks in half precision"),
        (lambda: fft.plan((2, 8, 3), "c8", axes=[1], store=callback("halved")), ValueError, "offsets"),
        (lambda: callback("a; b"), ValueError, r"C\+\+ name"),
        (lambda: callback("halved", 4096), TypeError, "c_void_p"),
        (lambda: callback("halved", cudrv.zeros(8, "f4")[::2]), ValueError, "C-contiguous"),
        (lambda: fft.Callback(KERNELS, "halved"), TypeError, "str or bytes"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("include", ['#include "gain.h"', '#define NAME "gain.h"\n#include NAME'])
def test_new_callback_sees_an_edited_header(include, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = f"""{include}
__device__ float2 load(void* data, unsigned long long offset, void*, void*) {{
  return make_float2(GAIN * ((float2*)data)[offset].x, 0);
}}"""
    for gain in (1, 2):
        (tmp_path / "gain.h").write_text(f"#define GAIN {gain}")
        plan = fft.plan(16, "c8", load=fft.Callback(source, "load"))
        assert plan.execute(np.ones(16, "c8")).to_host()[0] == pytest.approx(16 * gain)
