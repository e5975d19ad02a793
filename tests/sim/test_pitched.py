import numpy as np
import pytest
from cuda.bindings import driver

from cudrv import sim
from sim.raw import call


def describe(kind, target, source, width, height, pitches):
    copy = kind()
    copy.srcMemoryType = copy.dstMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_DEVICE
    copy.dstDevice, copy.srcDevice, copy.WidthInBytes, copy.Height = target, source, width, height
    copy.dstPitch, copy.srcPitch = pitches
    return copy


def test_two_and_three_dimensions(cuda):
    host = np.arange(4 * 5 * 6, dtype="u1").reshape(4, 5, 6)
    source, target = cuda.upload(host), cuda.empty(12)
    flat = describe(driver.CUDA_MEMCPY2D, target, source, 3, 4, (3, 6))
    flat.srcXInBytes, flat.srcY = 2, 1
    call("cuMemcpy2DAsync", flat, 0)
    np.testing.assert_array_equal(cuda.download(target, (4, 3), "u1"), host[0, 1:, 2:5])
    deep = describe(driver.CUDA_MEMCPY3D, target, source, 3, 2, (3, 6))
    deep.Depth, deep.srcZ, deep.srcHeight, deep.dstHeight = 2, 1, 5, 2
    call("cuMemcpy3DAsync", deep, 0)
    np.testing.assert_array_equal(cuda.download(target, (2, 2, 3), "u1"), host[1:3, :2, :3])


def test_pitch_must_hold_a_row(cuda):
    copy = describe(driver.CUDA_MEMCPY2D, cuda.empty(64), cuda.empty(64), 8, 2, (4, 8))
    assert driver.cuMemcpy2DAsync(copy, 0) == (driver.CUresult.CUDA_ERROR_INVALID_VALUE,)


@pytest.mark.simulator("it reports races")
@pytest.mark.parametrize(("offset", "races"), [(4, 0), (3, 1)])
def test_only_rows_that_meet_race(cuda, offset, races):
    source, target = cuda.upload(np.zeros(64, "u1")), cuda.empty(64)
    for start in (0, offset):
        call("cuMemcpy2DAsync", describe(driver.CUDA_MEMCPY2D, target + start, source, 4, 8, (8, 8)), cuda.stream())
    assert len(sim.take_reports()) == races
