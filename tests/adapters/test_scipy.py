"""The backend for `scipy.fft`."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal

import cudrv
from cudrv.adapters.scipy import backend
from support import noise, relative_error

NAMES = [name for name in scipy.fft.__all__ if name.rstrip("2n").endswith(("fft", "dct", "dst"))]


@pytest.mark.parametrize("name", NAMES)
def test_every_transform_is_cudrvs_and_agrees(name):
    x, function = noise((4, 6), "f8"), getattr(scipy.fft, name)
    with scipy.fft.set_backend(backend, only=True):
        found = function(x, norm="ortho", workers=-1, overwrite_x=True)
    assert type(found) is np.ndarray
    assert relative_error(found, function(x, norm="ortho")) < 1e-14


def test_scipys_own_forms_of_arguments():
    x = noise((4, 6), "f4")
    for call in (
        lambda: scipy.fft.fft(x.tolist(), 8, 0, None, False, 2),
        lambda: scipy.fft.fftn(x, 5, 1),
        lambda: scipy.fft.irfftn(x, (-1, 7)),
        lambda: scipy.signal.fftconvolve(x, x[:2, :3], "same"),
    ):
        with scipy.fft.set_backend(backend, only=True):
            found = call()
        assert (found.dtype, relative_error(found, call()) < 1e-6) == (call().dtype, True)
    with scipy.fft.set_backend(backend, only=True), pytest.raises(ValueError, match="unique"):
        scipy.fft.fftn(x, axes=(0, 0))


def test_what_it_lacks_goes_to_scipy():
    with scipy.fft.set_backend(backend):
        assert scipy.fft.fft(np.ones(4, np.longdouble)).dtype == np.clongdouble
        assert scipy.fft.fht(np.ones(4), 0.1, 0).shape == (4,)


def test_cudrvs_arrays_come_back_as_such():
    x = noise(8, "f4")
    with scipy.fft.set_backend(backend, only=True):
        array, mirror = scipy.fft.rfft(cudrv.to_device(x)), scipy.fft.rfft(cudrv.Mirrored(x))
    for found in (array.to_host(), mirror.host()):
        assert relative_error(found, np.fft.rfft(x)) < 1e-6


@pytest.mark.hardware("PyTorch and CuPy do not run on the simulator")
def test_other_libraries_arrays_come_back_as_such():
    torch, cupy, x = pytest.importorskip("torch"), pytest.importorskip("cupy"), noise((3, 8), "f4")
    for given in (torch.from_numpy(x).cuda(), torch.from_numpy(x), cupy.asarray(x)):
        with scipy.fft.set_backend(backend, only=True):
            found = scipy.fft.dctn(given)
        assert (type(found), found.device) == (type(given), given.device)
        assert relative_error(np.array(found.tolist()), scipy.fft.dctn(x)) < 1e-6
