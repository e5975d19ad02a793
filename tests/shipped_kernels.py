"""Runs every kernel of `kernels_cu/` on arrays of odd sizes, for a memory checker to watch. It prints their names.

CUDRV_ALLOCATOR=direct compute-sanitizer --tool memcheck python tests/shipped_kernels.py
"""

import uuid

import numpy as np
import pytest
import sympy

import cudrv
import fields
from cudrv import mersenne, sim
from cudrv.cli import demo
from cudrv.fft.native import columns, rows
from cudrv.field import BabyBear, KoalaBear4, lde, ntt
from cudrv.mersenne import trial
from support import noise, relative_error, widened


def copies():
    for dtype, shape in [("u1", (67, 131)), ("f4", (1031, 3)), ("c16", (35, 67))]:
        host = noise(shape, dtype)
        x = cudrv.to_device(host)
        assert np.array_equal(x.T.copy().to_host(), host.T)
        x[::-2, 1:].fill(7)
        host[::-2, 1:] = 7
        assert np.array_equal(x[::-1, ::2].copy().to_host(), host[::-1, ::2])


def transforms():
    columns._LEAST_BYTES = 1
    for name, dtype, shape, keywords in [
        ("ifft", "c8", (3, 20), {}),
        ("ifft", "c8", (5, 7, 9), {"axis": 1, "n": 11}),
        ("fft", "c8", (4096, 4), {"axis": 0}),
        ("ifft", "c8", (3, 2048, 5), {"axis": 1}),
        ("fft", "c8", (3, 512, 7), {"axis": 1}),
        ("rfft", "i2", (3, 15), {}),
        ("irfft2", "c16", (3, 5, 7), {}),
    ]:
        host = noise(shape, dtype)
        found = getattr(cudrv.fft, name)(host, **keywords).to_host()
        assert relative_error(found, getattr(np.fft, name)(widened(host), **keywords)) < 1e-5
    host, response = noise((3, 64), "c8"), noise(64, "c8", 1)
    for fuse in (False, True):
        found = cudrv.fft.apply_filter(host, response, fuse=fuse).to_host()
        assert relative_error(found, np.fft.ifft(np.fft.fft(widened(host)) * response)) < 1e-5
    rows._LEAST_BYTES = 1
    for n in (16, 75, 262, 400, 2048):
        x, window = noise((3, n), "f4"), np.hamming(n).astype("f4")
        assert relative_error(cudrv.fft.irfft(cudrv.fft.rfft(x, norm="ortho"), n, norm="ortho").to_host(), x) < 1e-5
        found = cudrv.fft.convolve(x.ravel(), window[:9], "same").to_host()
        assert relative_error(found, np.convolve(x.ravel(), window[:9], "same")) < 1e-5
        found = cudrv.fft.spectrogram(x, window, n, power=1).to_host()[:, 0]
        assert relative_error(found, abs(np.fft.rfft(x * window))) < 1e-5
    spectra = cudrv.fft.stft(x[..., None], 16, window[:64])
    assert relative_error(cudrv.fft.istft(spectra, 16, window[:64]).to_host()[..., 0], x) < 1e-5
    assert cudrv.fft.fftfreq(3, 1 / 3).to_host().tolist() == [0, 1, -1]
    assert demo.analyse(noise((700, 1), "f4"), 333)[1] < 1e-5


def arithmetic():
    for field in (BabyBear, KoalaBear4):
        host = fields.values(field, (2052,))[1:]
        x = field.tensor(cudrv.to_device(fields.values(field, (2052,))))[1:]
        lifted = fields.lifted(field, host)
        assert np.array_equal(fields.lifted(field, (x * x).to_host()), fields.product(field, lifted, lifted))
        assert np.array_equal((x * x * x.inverse_or_zero()).to_host(), host)
        assert np.array_equal(x.sum().to_host(), host.astype("u8").sum(axis=0) % field.p)
        zeros = field.zeros((3, 8))
        with pytest.raises(ZeroDivisionError):
            zeros.inverse()
        ntt(zeros)
        with cudrv.capture() as graph:
            undefined = ntt(zeros.inverse())
        graph.launch()
        with pytest.raises(ZeroDivisionError):
            undefined.raw.to_host()


def number_theoretic_transforms():
    """Part of a block, and one, two and three passes."""
    cases = [(BabyBear, 3, 3), (KoalaBear4, 3, 9), (BabyBear, 1, 15), (BabyBear, 1, 24)]
    for field, count, log_length in cases[: 2 if sim.installed() else None]:
        host = fields.values(field, (count, 1 << log_length))
        x = field.tensor(host)
        for order in (False, True):
            evaluations = ntt(x, bit_reversed=order, shift=5)
            assert np.array_equal(ntt(evaluations, inverse=True, bit_reversed=order, shift=5).to_host(), host)
        if log_length < 24:
            assert np.array_equal(lde(x, 1, shift=1).to_host()[:, ::2], host)


def mersenne_numbers():
    numbers = list(range(2**32 - 101, 2**32 + 30, 2))
    assert mersenne.is_prime(numbers).tolist() == [sympy.isprime(n) for n in numbers]
    assert mersenne.order_of_two(numbers).tolist() == [sympy.n_order(2, n) for n in numbers]
    assert mersenne.scan([11, 37, 59, 67], 28) == {11: 23, 37: 223, 59: 179951, 67: 193707721}
    # A search takes the classes only for ranges that a checker would need hours for.
    trial._CLASSES_FROM = 1
    for p, q in [(100523, 265722819270463), (51612269, 1843219477441396918859201743)][: 1 if sim.installed() else None]:
        k = q // (2 * p)
        assert mersenne.find_factors(p, 1, 95, k_range=(k - 5000, k + 9001)) == [q]


def conditions():
    flag, result = cudrv.full(1, 1, "i2"), cudrv.zeros(1, "i4")
    with cudrv.capture() as graph, graph.when(flag):
        result.fill(5)
    graph.launch()
    assert result.to_host()[0] == 5
    cudrv.configure(debug=True)
    count_down = cudrv.compile("__global__ void count_down(int* left) { --*left; }").kernel("count_down")
    with cudrv.capture() as loop, loop.repeat_while(result):
        count_down(result, threads=1)
    loop.launch()
    cudrv.configure(debug=False)
    assert result.to_host()[0] == 0


def tuning():
    # A new source, or the choice could come from the disk with nothing timed.
    source, x = f"// {uuid.uuid4()}\n__global__ void tuned(int* x) {{ *x = 7 + 0 * N; }}", cudrv.zeros(1, "i4")
    cudrv.tune(source, "tuned", x, space={"N": [1]}, launch=lambda p: {"threads": 1})(x)
    assert x.to_host()[0] == 7


def main():
    names, kernel = set(), cudrv.Module.kernel

    def noted(module, name):
        names.add(name.partition("<")[0])
        return kernel(module, name)

    cudrv.Module.kernel = noted
    for part in (copies, transforms, arithmetic, number_theoretic_transforms, mersenne_numbers, conditions, tuning):
        part()
    cudrv.context().synchronize()
    print("ran:", *sorted(names - {"count_down", "tuned"}))


if __name__ == "__main__":
    main()
