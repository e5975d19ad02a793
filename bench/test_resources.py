"""Host time of taking and giving back memory and streams."""

import numpy as np

import cudrv

FLOATS_IN_A_MIB = 1 << 18


def test_empty(race, peers):
    def with_cudrv(calls, empty=cudrv.empty, dtype=np.float32):
        for _ in range(calls):
            empty(FLOATS_IN_A_MIB, dtype)

    def with_cupy(calls):
        empty, dtype = peers["cupy"].empty, np.float32
        for _ in range(calls):
            empty(FLOATS_IN_A_MIB, dtype)

    def with_torch(calls):
        empty, device = peers["torch"].empty, peers["torch"].device("cuda")
        for _ in range(calls):
            empty(FLOATS_IN_A_MIB, device=device)

    contenders = {"cudrv": with_cudrv}
    if "cupy" in peers:
        contenders["cupy.empty"] = with_cupy
    if "torch" in peers:
        contenders["torch.empty"] = with_torch
    race("empty and drop, 1 MiB", contenders, {"cupy.empty": 1 / 5, "torch.empty": 1 / 5})


def test_lease(race, peers):
    def with_cudrv(calls, lease=cudrv.lease):
        for _ in range(calls):
            with lease():
                pass

    def with_cupy(calls):
        stream = peers["cupy"].cuda.Stream
        for _ in range(calls):
            stream(non_blocking=True)

    contenders = {"cudrv": with_cudrv}
    if "cupy" in peers:
        contenders["make and drop a CuPy stream"] = with_cupy
    race("enter and leave a lease", contenders, {"make and drop a CuPy stream": 1.0}, calls=50)
