"""The cosine, sine and Hermitian transforms, and the shifts, against SciPy in double precision."""

import types

import numpy as np
import pytest
import scipy.fft

import cudrv
from cudrv import fft
from support import noise, relative_error, widened


def check(name, host, *args, **keywords):
    found = getattr(fft, name)(host, *args, **keywords).to_host()
    assert found.dtype == getattr(scipy.fft, name)(host, *args, **keywords).dtype
    expected = getattr(scipy.fft, name)(widened(host), *args, **keywords)
    assert found.shape == expected.shape
    assert relative_error(found, expected) < 5 * np.finfo(found.dtype).eps


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("type", [1, 2, 3, 4])
def test_every_type_norm_and_length(name, type):
    for n in (2, 3, 8):
        for norm in (None, "ortho", "forward"):
            for orthogonalize in (None, True, False):
                check(name, noise((2, n), "f8"), type, norm=norm, orthogonalize=orthogonalize)
    if (name[-3:], type) != ("dct", 1):
        check(name, noise((2, 1), "f8"), type, norm="ortho")


@pytest.mark.usefixtures("own_kernels")
@pytest.mark.parametrize(("name", "type", "n"), [("dct", 1, 17), ("dct", 2, 16), ("dct", 3, 16), ("dst", 4, 20)])
def test_cosines_in_one_kernel(name, type, n):
    check(name, noise((3, n), "f4"), type, norm="ortho")
    check(name, noise((3, n - 3), "c8"), type, n)
    assert fft.cache_stats().plans == 0


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("dtype", ["f4", "c8", "i2", "f2"])
def test_cosines_on_several_axes(dtype):
    host = noise((3, 5, 8), dtype)
    check("dctn", host, norm="ortho")
    check("idstn", host[:, ::-1], 2, (8, 2), (2, 0))
    check("idctn", host, s=8, axes=1)
    check("dct", host, 4, 1, 0)


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_hermitian(norm):
    z, x = noise((3, 4, 9), "c8"), noise((3, 4, 16), "f4")
    for name, host, args in [
        ("hfft", z, ()),
        ("hfft", z, (5, 0)),
        ("hfft2", z, ()),
        ("hfftn", z, ((4, 3), (2, 0))),
        ("ihfft", x, ()),
        ("ihfft2", x, ((5, 7),)),
        ("ihfftn", x, ()),
    ]:
        check(name, host, *args, norm=norm)


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize(("shape", "s"), [((2, 0), (3, 2)), ((0, 0), (2, 2))])
def test_an_empty_input_is_padded(shape, s):
    for dtype in ("f4", "c16"):
        assert fft.dctn(np.zeros(shape, dtype), s=s).to_host().tolist() == np.zeros(s).tolist()


def test_no_axes_in_place_change_nothing():
    x = cudrv.to_device(np.arange(5.0))
    assert fft.dctn(x, axes=[], out=x).to_host().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.usefixtures("each_engine")
def test_out_may_be_the_input():
    for dtype in ("f4", "c8"):
        x = cudrv.to_device(host := noise((8, 8), dtype))
        assert fft.dctn(x, out=x) is x
        assert relative_error(x.to_host(), scipy.fft.dctn(widened(host))) < 1e-6


@pytest.mark.parametrize(
    ("name", "keywords", "error"),
    [
        ("dct", {"type": 5}, ValueError),
        ("dct", {"type": 1, "n": 1}, ValueError),
        ("dct", {"n": -1}, ValueError),
        ("dst", {"axis": 2}, IndexError),
        ("dctn", {"axes": (0, -2)}, ValueError),
        ("dctn", {"s": (2.5, 2)}, ValueError),
        ("idct", {"norm": "none"}, ValueError),
        ("hfftn", {"axes": ()}, ValueError),
        ("ihfft", {}, TypeError),
        ("fftshift", {"axes": 2}, IndexError),
    ],
)
def test_errors(name, keywords, error):
    with pytest.raises(error):
        getattr(fft, name)(noise((2, 4), "c8"), **keywords)


@pytest.mark.parametrize("axes", [None, 1, (0, -1), (2, 2), ()])
def test_shifts(axes):
    for host in (noise((4, 1, 5), "i2"), noise((3, 6, 7), "c16")[:, ::-2], noise((2, 0, 3), "f4")):
        for name in ("fftshift", "ifftshift"):
            expected = host if axes == () else getattr(np.fft, name)(host, axes)
            np.testing.assert_array_equal(getattr(fft, name)(host, axes).to_host(), expected, strict=True)


def test_frequencies():
    for n in (1, 2, 7, 10):
        for name in ("fftfreq", "rfftfreq"):
            np.testing.assert_array_equal(getattr(fft, name)(n, 0.1).to_host(), getattr(np.fft, name)(n, 0.1))
    with pytest.raises(ValueError, match="positive integer"):
        fft.fftfreq(2.5)


CALLS = {
    "dct": fft.dct,
    "hfft": fft.hfft,
    "fftshift": fft.fftshift,
    "fftfreq": lambda x: fft.fftfreq(8),
    "convolve": lambda x: fft.convolve(x, x[0, :3], "same"),
    "spectrogram": lambda x: fft.spectrogram(x, x[0], 2, center=True),
    "istft": lambda x: fft.istft(x.view("c8"), 3),
}


@pytest.mark.usefixtures("each_engine")
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_graphs(call):
    host, x = noise((3, 16), "f4"), cudrv.zeros((3, 16), "f4")
    expected = call(cudrv.to_device(host)).to_host()
    with cudrv.capture() as graph:
        result = call(x)
    cudrv.memcpy(x, host)
    graph.launch(cudrv.Stream())
    np.testing.assert_array_equal(result.to_host(), expected)


def test_an_out_whose_rows_are_the_same_memory_is_refused():
    row = cudrv.zeros(32, "f4")
    interface = row.__cuda_array_interface__ | {"shape": (4, 32), "strides": (0, 4)}
    with pytest.raises(ValueError, match="same memory"):
        fft.dct(noise((4, 32), "f4"), out=types.SimpleNamespace(__cuda_array_interface__=interface))


def test_a_complex_cosine_transform_with_the_most_axes():
    check("dct", noise((1,) * 31 + (4,), "c8"))
