"""Every transform at its defaults, and a fused one, until they are done."""

import numpy as np
import pytest

import cudrv

COPY = "device copy"
LARGE = (32768, 4096)
# The signal's shape, and the axis. Real inverses get the half spectrum of that shape.
ONE_AXIS = [
    ((1024,), -1),
    ((1009,), -1),
    ((4096, 1009), -1),
    ((1_000_003,), -1),
    (LARGE, -1),
    ((4096, 4096), 0),
    ((1 << 20, 8), 0),
    ((16, 64, 64), 1),
    ((256, 256, 256), 1),
    ((16, 1024, 1024), 1),
    ((16, 64, 16384), 1),
    ((4, 16384, 512), 1),
]
CASES = [
    *((name, shape, {"axis": axis}) for shape, axis in ONE_AXIS for name in ("fft", "ifft", "rfft", "irfft")),
    *(
        (f"{name}{form}", shape, {})
        for form, shape in [("2", (64, 64)), ("2", (4096, 4096)), ("2", (64, 500, 500)), ("n", (256, 256, 256))]
        for name in ("fft", "ifft", "rfft", "irfft")
    ),
]


def values(shape, dtype):
    parts = np.random.default_rng(0).random((*shape, 2 if dtype == "c8" else 1), np.float32)
    parts -= 0.5
    return parts.view(dtype)[..., 0]


@pytest.fixture
def run(race, repeated):
    def run(title, actions, target, nbytes):
        calls, rounds = (5, 15) if nbytes > 16 << 20 else (50, 41)
        targets = {name: target for name in actions if name in ("torch", "cupy")}
        contenders = {name: repeated(action) for name, action in actions.items()}
        race(title, contenders, targets, calls=calls, rounds=rounds, wait=True, limit=COPY)

    return run


def assert_agrees(torch, found, expected):
    found = torch.from_numpy(found.to_host()).cuda()
    assert (found - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize(("name", "shape", "keywords"), CASES, ids=str)
def test_defaults(run, peers, name, shape, keywords):
    given, axis = list(shape), keywords.get("axis", -1)
    if name.startswith("irfft"):
        given[axis] = shape[axis] // 2 + 1
        keywords = keywords | {"n": shape[axis]} if shape[axis] % 2 else keywords
    host = values(given, "f4" if name.startswith("rfft") else "c8")
    x, ours = cudrv.to_device(host), getattr(cudrv.fft, name)
    actions = {"cudrv": lambda: ours(x, **keywords)}
    if torch := peers.get("torch"):
        tensor, theirs = torch.from_numpy(host).cuda(), getattr(torch.fft, name)
        renamed = {key.replace("axis", "dim"): value for key, value in keywords.items()}
        actions["torch"] = lambda: theirs(tensor, **renamed)
        if not actions["torch"]().is_contiguous():
            actions["torch, made C-contiguous as cudrv's is"] = lambda: theirs(tensor, **renamed).contiguous()
        # The two differ on spectra that no real signal has.
        if not name.startswith("irfft"):
            assert_agrees(torch, actions["cudrv"](), actions["torch"]())
    if cupy := peers.get("cupy"):
        array, function = cupy.asarray(host), getattr(cupy.fft, name)
        actions["cupy"] = lambda: function(array, **keywords)
    title = f"{name} of {' x '.join(map(str, shape))}" + (f", axis {axis}" if axis != -1 else "")
    run(title, actions, 1.03, host.nbytes)


def test_fused_filter(run, peers):
    """In double precision, where cuFFT does the transforms."""
    host, response = (values(shape, "c8").astype("c16") for shape in ((16384, 4096), (4096,)))
    x, h = cudrv.to_device(host), cudrv.to_device(response)
    actions = {
        "cudrv": lambda: cudrv.fft.apply_filter(x, h, fuse=True),
        "cudrv, not fused": lambda: cudrv.fft.apply_filter(x, h),
        COPY: x.copy,
    }
    if torch := peers.get("torch"):
        tensor, factor = torch.from_numpy(host).cuda(), torch.from_numpy(response).cuda()
        actions["torch"] = lambda: torch.fft.ifft(torch.fft.fft(tensor) * factor)
        assert_agrees(torch, actions["cudrv"](), actions["torch"]())
    run("apply_filter(fuse=True) of 16384 x 4096 complex128", actions, 1 / 1.5, host.nbytes)
