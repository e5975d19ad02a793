"""Transforms against NumPy in double precision."""

import numpy as np
import pytest

import cudrv
from support import noise, relative_error

INPUTS = {"fft": ("c8", "c16"), "ifft": ("c8", "c16"), "rfft": ("f4", "f8"), "irfft": ("c8", "c16")}
CASES = [(name, dtype) for name, dtypes in INPUTS.items() for dtype in dtypes]


def check(name, device, host, **keywords):
    reference = getattr(np.fft, name)
    expected = reference(host.astype("c16" if host.dtype.kind == "c" else "f8"), **keywords)
    result = getattr(cudrv.fft, name)(device, **keywords)
    single = host.dtype in ("f2", "f4", "c8")
    assert result.shape == expected.shape
    assert result.dtype == ({"f": "f4", "c": "c8"}[expected.dtype.kind] if single else expected.dtype)
    assert result.contiguous
    assert relative_error(result.to_host(), expected) < (2e-6 if single else 1e-13)
    if isinstance(device, cudrv.DeviceArray):
        np.testing.assert_array_equal(device.to_host(), host)


@pytest.mark.parametrize(("name", "dtype"), CASES)
@pytest.mark.parametrize("shape", [(2,), (1024,), (1009,), (3, 15), (2, 3, 100), (0, 8)], ids=str)
def test_last_axis_in_both_precisions(name, dtype, shape):
    host = noise(shape, dtype)
    check(name, cudrv.to_device(host), host)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_length_norm_and_axis(name, dtype):
    host = noise((3, 4, 10), dtype)
    device = cudrv.to_device(host)
    for n in (1, 2, 7, 10, 31):
        check(name, device, host, n=n)
    for norm in ("backward", "ortho", "forward"):
        check(name, device, host, norm=norm)
    check(name, device, host, axis=0)
    check(name, device, host, n=6, axis=-2)


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("key", [np.s_[1, 1:], np.s_[1:], np.s_[::-1, ::2], np.s_[:, 3]], ids=str)
def test_any_slice_works(name, key):
    host = noise((4, 9), INPUTS[name][0])
    check(name, cudrv.to_device(host)[key], host[key])


def test_view_that_is_not_aligned_to_its_dtype():
    host = noise(8, "f4")
    octets = cudrv.zeros(33, "u1")
    cudrv.memcpy(octets[1:], host.view("u1"))
    check("rfft", octets[1:].view("f4"), host)


@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f2", "f4", "f8"])
def test_other_dtypes_and_host_arrays(dtype):
    host = noise(12, dtype)
    check("fft", cudrv.to_device(host), host)
    check("rfft", host, host)


@pytest.mark.parametrize("n", [1000, 8192, 8191])
def test_irfft_ignores_the_imaginary_parts_that_numpy_ignores(n):
    host = noise(n // 2 + 1, "c8")
    host[[0, -1]] += 1000j
    check("irfft", cudrv.to_device(host), host, n=n)


@pytest.mark.parametrize("name", ["fft", "ifft"])
def test_out_in_place_overlapping_and_strided(name):
    for source, target in [(np.s_[:16], np.s_[:16]), (np.s_[:16], np.s_[4:20]), (np.s_[:16], np.s_[::-2])]:
        host = noise(32, "c16")
        device = cudrv.to_device(host)
        out = device[target]
        assert getattr(cudrv.fft, name)(device[source], out=out) is out
        host[target] = getattr(np.fft, name)(host[source])
        assert relative_error(device.to_host(), host) < 1e-14


def test_real_output_at_an_odd_offset():
    spectrum, out = noise(5, "c8"), cudrv.zeros(9, "f4")
    cudrv.fft.irfft(spectrum, out=out[1:])
    assert relative_error(out.to_host(), np.r_[0, np.fft.irfft(spectrum.astype("c16"))]) < 1e-6


def test_bad_input_names_its_cause():
    x = cudrv.zeros(8, "c8")
    for call, error, message in [
        (lambda: cudrv.fft.rfft(x), TypeError, "real values"),
        (lambda: cudrv.fft.fft(x, n=0), ValueError, "at least one point"),
        (lambda: cudrv.fft.fft(x[:0]), ValueError, "at least one point"),
        (lambda: cudrv.fft.irfft(x[:1]), ValueError, "at least one point"),
        (lambda: cudrv.fft.fft(x, n=2.0), TypeError, "integer"),
        (lambda: cudrv.fft.fft(x[0]), np.exceptions.AxisError, "out of bounds"),
        (lambda: cudrv.fft.fft(x, norm="unit"), ValueError, "norm must be"),
        (lambda: cudrv.fft.fft(x.view("S8")), TypeError, r"got \|S8"),
        (lambda: cudrv.fft.fft(x, out=x[1:]), ValueError, r"shape, \(8,\)"),
        (lambda: cudrv.fft.fft(x, out=x.view("f8")), TypeError, "dtype, complex64"),
        (lambda: cudrv.fft.fft(x, out=np.zeros(8, "c8")), TypeError, "device array"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_one_shape_on_two_devices(second_device):
    host = noise(64, "c8")
    for index in (0, 1, 0):
        with cudrv.context(index):
            device = cudrv.to_device(host)
        check("fft", device, host)


@pytest.mark.hardware("it takes 32 GiB of device memory")
def test_more_than_two_to_the_31_elements(allocator):
    if cudrv.context().device.total_memory < 36 << 30:
        pytest.skip("needs 36 GiB of device memory")
    rows, x = noise((2, 4096), "c8"), cudrv.zeros((2**19 + 1, 4096), "c8")
    cudrv.memcpy(x[:: 2**19], rows)
    assert relative_error(cudrv.fft.fft(x)[:: 2**19].to_host(), np.fft.fft(rows.astype("c16"))) < 1e-6
    assert relative_error(cudrv.fft.ifft(x)[:: 2**19].to_host(), np.fft.ifft(rows.astype("c16"))) < 1e-6
