"""The transforms that cudrv's row kernel does in one pass, at their defaults, until they are done."""

import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

import cudrv
from cudrv import fft

COPY = "device copy"
BYTES = 1 << 30


@pytest.fixture
def torch(peers):
    return peers.get("torch") or pytest.skip("PyTorch is not installed")


@pytest.fixture
def run(race, repeated, torch):
    """Check that all agree, and race them. `speeds` says how many times as fast as each peer cudrv should be."""

    def run(title, actions, speeds, x=None):
        ours, *others = (torch.from_dlpack(action()) for action in actions.values())
        assert all((ours - each).norm() < 1e-5 * each.norm() for each in others)
        del ours, others
        contenders = {
            name: repeated(action) for name, action in (actions | ({COPY: x.copy} if x is not None else {})).items()
        }
        targets = {name: 1 / speed for name, speed in speeds.items() if name in actions}
        race(title, contenders, targets, calls=5, rounds=15, wait=True, limit=COPY)

    return run


def values(torch, *shape, is_complex=False):
    """The same values as a tensor, and in cudrv's own memory."""
    tensor = torch.randn(shape, dtype=torch.complex64 if is_complex else torch.float32, device="cuda")
    return tensor, cudrv.asarray(tensor).copy()


@pytest.fixture(scope="module")
def cufftdx():
    """Its filters, if nvcc and the package nvidia-mathdx are installed. They take minutes to compile, and are kept."""
    source, (major, minor) = Path(__file__).with_name("cufftdx_filter.cu"), cudrv.context().device.compute_capability
    cubin = source.parent.parent / "build" / f"cufftdx_filter_{major}{minor}.cubin"
    if not cubin.exists() and shutil.which("nvcc") and (found := importlib.util.find_spec("nvidia.mathdx")):
        folder = Path(found.submodule_search_locations[0])
        options = f"-arch=sm_{major}{minor}", f"-DARCH={major}{minor}0", f"-I{folder}/include"
        cubin.parent.mkdir(exist_ok=True)
        subprocess.run(
            ["nvcc", "-cubin", *options, f"-I{folder}/external/cutlass/include", source, "-o", cubin], check=True
        )
    return cudrv.load(cubin) if cubin.exists() else None


def by_cufftdx(module, x, response):
    threads, rows, shared = module.variable(f"shape{len(response)}", "u4").to_host().tolist()
    kernel, out = module.kernel(f"filter{len(response)}"), cudrv.empty(x.shape, x.dtype)
    return lambda: kernel(out, x, response, grid=len(x) // rows, block=(threads, rows), shared=shared) or out


@pytest.mark.parametrize("length", [256, 1024, 4096, 8192])
def test_inverse(run, torch, length):
    tensor, x = values(torch, BYTES // 8 // length, length, is_complex=True)
    actions = {"cudrv": lambda: fft.ifft(x), "torch": lambda: torch.fft.ifft(tensor)}
    run(f"ifft of 1 GiB in rows of {length}", actions, {"torch": 1.9}, x)


@pytest.mark.parametrize("length", [256, 1024, 4096, 8192, 16384])
def test_complex_filter(run, torch, cufftdx, length):
    tensor, x = values(torch, BYTES // 8 // length, length, is_complex=True)
    factor, h = values(torch, length, is_complex=True)
    actions = {"cudrv": lambda: fft.apply_filter(x, h), "torch": lambda: torch.fft.ifft(torch.fft.fft(tensor) * factor)}
    if cufftdx:
        actions["cuFFTDx"] = by_cufftdx(cufftdx, x, h)
    speeds = {"torch": 3 if length <= 4096 else 2, "cuFFTDx": 1}
    run(f"apply_filter of 1 GiB in complex rows of {length}", actions, speeds, x)


@pytest.mark.parametrize("length", [1024, 4096])
def test_real_filter(run, torch, length):
    tensor, x = values(torch, BYTES // 4 // length, length)
    factor = torch.fft.rfft(values(torch, length)[0])
    h = cudrv.asarray(factor).copy()
    actions = {
        "cudrv": lambda: fft.apply_filter(x, h),
        "torch": lambda: torch.fft.irfft(torch.fft.rfft(tensor) * factor),
    }
    run(f"apply_filter of 1 GiB in real rows of {length}", actions, {"torch": 3}, x)


def test_prime_length(run, torch):
    tensor, x = values(torch, BYTES // 8 // 1009, 1009, is_complex=True)
    actions = {"cudrv": lambda: fft.fft(x), "torch": lambda: torch.fft.fft(tensor)}
    run("fft of 1 GiB in rows of 1009", actions, {"torch": 1.5}, x)


def framed(torch, length, hop):
    tensor, x = values(torch, (2**17 - 1) * hop + length)
    window = torch.hann_window(length, device="cuda")

    def theirs():
        return torch.stft(tensor, length, hop, window=window, center=False, return_complex=True).T

    return x, cudrv.asarray(window).copy(), theirs


@pytest.mark.parametrize(("length", "hop", "speed"), [(1024, 256, 5), (400, 160, 2)])
def test_spectrogram(run, torch, length, hop, speed):
    x, window, stft = framed(torch, length, hop)
    actions = {"cudrv": lambda: fft.spectrogram(x, window, hop), "torch": lambda: stft().abs().square_()}
    run(f"spectrogram of 131,072 frames of {length}, hop {hop}", actions, {"torch": speed})


def test_stft(run, torch):
    x, window, stft = framed(torch, 1024, 256)
    signal = x.reshape(1, -1, 1)
    actions = {"cudrv": lambda: fft.stft(signal, 256, window), "torch": lambda: torch.view_as_real(stft())}
    run("stft of 131,072 frames of 1024, hop 256", actions, {"torch": 1.8})


def test_convolve(run, torch):
    signal = pytest.importorskip("cupyx.scipy.signal")
    (tensor, x), (factor, taps) = values(torch, 2**27), values(torch, 511)
    theirs = [importlib.import_module("cupy").from_dlpack(each) for each in (tensor, factor)]
    actions = {"cudrv": lambda: fft.convolve(x, taps), "cupy oaconvolve": lambda: signal.oaconvolve(*theirs)}
    run("convolve of 2^27 float32 with 511 taps", actions, {"cupy oaconvolve": 6}, x)


def test_dct(run, torch):
    theirs = pytest.importorskip("cupyx.scipy.fft")
    tensor, x = values(torch, 2**17, 1024)
    array = importlib.import_module("cupy").from_dlpack(tensor)
    actions = {"cudrv": lambda: fft.dct(x), "cupy": lambda: theirs.dct(array)}
    run("dct of 2^27 float32 in rows of 1024", actions, {"cupy": 4}, x)
