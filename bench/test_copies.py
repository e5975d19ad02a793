"""Copies between the host and the device, each until it is done."""

import numpy as np
import pytest

import cudrv
from cudrv._api import driver
from cudrv.sizes import format_size

GiB = 1 << 30
# Bytes, and the calls and rounds that time them.
SIZES = {4 << 10: (100, 201), 1 << 20: (10, 201), 16 << 20: (2, 101), GiB: (1, 7)}
sizes = pytest.mark.parametrize("nbytes", SIZES, ids=format_size)


def values(nbytes):
    return np.random.default_rng(0).integers(0, 2**63, nbytes // 8).view("u1")


@pytest.fixture
def run(race):
    def run(title, nbytes, actions, speedup, targets=None):
        def repeated(action):
            def burst(calls):
                for _ in range(calls):
                    action()

            return burst

        calls, rounds = SIZES[nbytes]
        wanted = {name: 1 / (speedup if nbytes == GiB else 1) for name in targets or actions if name != "cudrv"}
        contenders = {name: repeated(action) for name, action in actions.items()}
        race(f"{title}, {format_size(nbytes)}", contenders, wanted, calls=calls, rounds=rounds, wait=True)

    return run


@sizes
def test_upload_into_an_existing_array(run, peers, nbytes):
    host, device = values(nbytes), cudrv.empty(nbytes, "u1")
    actions = {"cudrv": lambda: cudrv.memcpy(device, host)}
    if torch := peers.get("torch"):
        tensor, source = torch.empty(nbytes, dtype=torch.uint8, device="cuda"), torch.from_numpy(host)
        actions["torch copy_"] = lambda: tensor.copy_(source)
    targets = list(actions)
    if cupy := peers.get("cupy"):
        # CuPy's upload returns before the data has landed. The other two wait for it.
        array, wait = cupy.empty(nbytes, "u1"), cupy.cuda.Stream.null.synchronize
        actions["cupy set, and wait"] = lambda: (array.set(host), wait())
        targets = list(actions)
        actions["cupy set, with no wait"] = lambda: array.set(host)
        actions["cudrv memcpy_async, with no wait"] = lambda: cudrv.memcpy_async(device, host)
    run("upload into an existing array", nbytes, actions, 5, targets)
    assert np.array_equal(device.to_host(), host)


@sizes
def test_upload_into_a_new_array(run, peers, nbytes):
    host = values(nbytes)
    actions = {"cudrv": lambda: cudrv.to_device(host)}
    if torch := peers.get("torch"):
        actions["torch from_numpy().cuda()"] = lambda: torch.from_numpy(host).cuda()
    if cupy := peers.get("cupy"):
        actions["cupy.asarray"] = lambda: cupy.asarray(host)
    run("upload into a new array", nbytes, actions, 5)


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
        actions["cupy get"] = lambda: array.get(out=out)
    run(f"download into {'an existing' if existing else 'a new'} array", nbytes, actions, 3.5 if existing else 5)


@pytest.mark.parametrize("nbytes", list(SIZES)[1:], ids=format_size)
@pytest.mark.parametrize("direction", ["upload", "download"])
def test_pinned(race, floor, nbytes, direction):
    host, device = cudrv.pinned_empty(nbytes, "u1"), cudrv.empty(nbytes, "u1")
    host[:] = values(nbytes)
    cudrv.memcpy(device, host)
    step = 1 if direction == "upload" else -1
    (dst, src), addresses = (device, host)[::step], (device.ptr, host.ctypes.data)[::step]
    functions = [driver.function_address(name) for name in ("cuMemcpyAsync", "cuStreamSynchronize")]

    def with_cudrv(calls, memcpy=cudrv.memcpy):
        for _ in range(calls):
            memcpy(dst, src)

    def in_c(calls):
        assert floor.copy_and_wait(*functions, *addresses, nbytes, calls) == 0

    calls, rounds = SIZES[nbytes]
    contenders, title = (
        {"cudrv": with_cudrv, "the driver in a C loop": in_c},
        f"pinned {direction}, {format_size(nbytes)}",
    )
    race(title, contenders, {"the driver in a C loop": 1.03}, calls=calls, rounds=rounds)
