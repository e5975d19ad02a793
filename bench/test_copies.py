"""Copies between the host and the device, each until it is done."""

import functools

import numpy as np
import pytest

import cudrv
from cudrv.bindings import driver
from cudrv.sizes import format_size

GiB = 1 << 30
PINNED = "pinned, in C"
# Bytes, and the calls and rounds that time them.
SIZES = {4 << 10: (100, 201), 1 << 20: (10, 201), 16 << 20: (2, 101), GiB: (1, 7)}
sizes = pytest.mark.parametrize("nbytes", SIZES, ids=format_size)


@functools.lru_cache(1)
def values(nbytes):
    return np.random.default_rng(0).integers(0, 2**63, nbytes // 8).view("u1")


def pinned_copy(floor, nbytes, direction):
    """The ends of a pinned copy, and a burst of it from C."""
    host, device = cudrv.pinned_empty(nbytes, "u1"), cudrv.empty(nbytes, "u1")
    host[:] = values(nbytes)
    cudrv.memcpy(device, host)
    step = 1 if direction == "upload" else -1
    functions = [driver.function_address(name) for name in ("cuMemcpyAsync", "cuStreamSynchronize")]

    def in_c(calls):
        assert floor.copy_and_wait(*functions, *(device.ptr, host.ctypes.data)[::step], nbytes, calls) == 0

    return (device, host)[::step], in_c


@pytest.fixture
def run(race, repeated, floor):
    def run(title, nbytes, actions, speedups, targets=None):
        calls, rounds = SIZES[nbytes]
        speedup = speedups.get(nbytes, 1)
        wanted = {name: 1 / speedup for name in targets or actions if name != "cudrv"}
        contenders = {name: repeated(action) for name, action in actions.items()}
        _, contenders[PINNED] = pinned_copy(floor, nbytes, title.split()[0])
        race(f"{title}, {format_size(nbytes)}", contenders, wanted, calls=calls, rounds=rounds, wait=True, limit=PINNED)

    return run


@sizes
def test_upload_into_an_existing_array(run, peers, nbytes):
    host, device = values(nbytes), cudrv.empty(nbytes, "u1")
    actions = {"cudrv": lambda: cudrv.memcpy(device, host)}
    if torch := peers.get("torch"):
        tensor, source = torch.empty(nbytes, dtype=torch.uint8, device="cuda"), torch.from_numpy(host)
        actions["torch"] = lambda: tensor.copy_(source)
    targets = list(actions)
    if cupy := peers.get("cupy"):
        # CuPy's upload returns before the data has landed. The other two wait for it.
        array, wait = cupy.empty(nbytes, "u1"), cupy.cuda.Stream.null.synchronize
        actions["cupy"] = lambda: (array.set(host), wait())
        targets = list(actions)
        actions["cupy, no wait"] = lambda: array.set(host)
        actions["cudrv, memcpy_async"] = lambda: cudrv.memcpy_async(device, host)
    run("upload into an existing array", nbytes, actions, {GiB: 5}, targets)
    assert np.array_equal(device.to_host(), host)


@sizes
def test_upload_into_a_new_array(run, peers, nbytes):
    host = values(nbytes)
    actions = {"cudrv": lambda: cudrv.to_device(host)}
    if torch := peers.get("torch"):
        actions["torch"] = lambda: torch.from_numpy(host).cuda()
    if cupy := peers.get("cupy"):
        actions["cupy"] = lambda: cupy.asarray(host)
    run("upload into a new array", nbytes, actions, {GiB: 5})


@sizes
@pytest.mark.parametrize("existing", [True, False], ids=["existing", "new"])
def test_download(run, peers, nbytes, existing):
    host = values(nbytes)
    device, out = cudrv.to_device(host), np.ones_like(host) if existing else None
    assert np.array_equal(device.to_host(out), host)
    actions = {"cudrv": lambda: device.to_host(out)}
    if torch := peers.get("torch"):
        tensor, target = torch.from_numpy(host).cuda(), torch.from_numpy(out) if existing else None
        actions["torch"] = (lambda: target.copy_(tensor)) if existing else (lambda: tensor.cpu().numpy())
    if cupy := peers.get("cupy"):
        array = cupy.asarray(host)
        actions["cupy"] = lambda: array.get(out=out)
    speedups = {1 << 20: 1.4, GiB: 3.5 if existing else 5}
    run(f"download into {'an existing' if existing else 'a new'} array", nbytes, actions, speedups)


@pytest.mark.parametrize("nbytes", list(SIZES)[1:], ids=format_size)
@pytest.mark.parametrize("direction", ["upload", "download"])
def test_pinned(race, floor, nbytes, direction):
    (dst, src), in_c = pinned_copy(floor, nbytes, direction)

    def with_cudrv(calls, memcpy=cudrv.memcpy):
        for _ in range(calls):
            memcpy(dst, src)

    calls, rounds = SIZES[nbytes]
    title, contenders = f"pinned {direction}, {format_size(nbytes)}", {"cudrv": with_cudrv, PINNED: in_c}
    race(title, contenders, {PINNED: 1.03}, calls=calls, rounds=rounds, limit=PINNED)
