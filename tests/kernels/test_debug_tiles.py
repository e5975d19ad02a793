"""Debug mode's checks of the instructions that move many bytes: matrix fragments, and asynchronous and bulk copies."""

import re

import numpy as np
import pytest

import cudrv
from cudrv.bindings import nvjitlink
from cudrv.compiler.binaries import checked_ptx, formats
from support import KERNELS, needs_architecture

pytestmark = pytest.mark.filterwarnings("error:debug mode cannot check")
on_a_gpu = pytest.mark.hardware("it has no matrix or asynchronous instructions")
SOURCE = KERNELS / "stray_tiles.cu"


@pytest.fixture(params=[[], ["-G"]], ids=["optimised", "-G"])
def module(configure, request):
    configure(debug=True)
    return cudrv.compile_file(SOURCE, options=request.param)


def ints(*values):
    return cudrv.to_device(np.array(values, "i4"))


def error_of(kernel, *args, block=1):
    with pytest.raises(cudrv.ArgumentError) as caught:
        kernel(*args, grid=1, block=block)
    return str(caught.value)


def with_a_gap(values):
    """With -G an access may be in any array of the launch, so none must start where this one ends."""
    flat = np.append(values, np.zeros(4, values.dtype))
    assert flat.nbytes % 256
    return cudrv.to_device(flat)[:-4]


@on_a_gpu
def test_matrix_fragments(module):
    rng, multiply = np.random.default_rng(0), module.kernel("multiply")
    a, b = rng.integers(-3, 4, (32, 32)).astype("f2"), rng.integers(-3, 4, (8, 16)).astype("f2")
    arrays, expected = [with_a_gap(each) for each in (a, b, np.zeros(8 * 32, "f4"))], (b @ a[:, 16:].T).ravel()
    multiply(*arrays, ints(16, 0, 0, 32, 16, 32), grid=1, block=32)
    np.testing.assert_array_equal(arrays[2].to_host(), expected)
    message = error_of(multiply, *arrays, ints(0, 0, 0, 32, 16, 40), block=32)
    assert re.search(rf"argument c: thread \d+ writes {4 * (7 * 40 + 32)} bytes", message)
    np.testing.assert_array_equal(arrays[2].to_host(), expected)
    for at, start, count in [
        ((32, 0, 0, 32, 16, 32), arrays[0][32:], 31 * 32 + 16),
        ((0, 0, 0, 32, 2**30, 32), arrays[1], 7 * 2**30 + 16),
    ]:
        arrays[2].fill(1)
        assert f"reads {2 * count} bytes at {start.ptr:#x}" in error_of(multiply, *arrays, ints(*at), block=32)
        assert not arrays[2].to_host().any()


@on_a_gpu
def test_a_copy_that_a_predicate_may_leave_out(module):
    kernel, values, out = module.kernel("stage_unless"), ints(*range(8)), ints(-1)
    for at, ignored, expected in [(4, 0, 7), (8, 1, 0)]:
        kernel(values, ints(at), ignored, out, grid=1, block=1)
        assert out.to_host()[0] == expected
    assert "reads 16 bytes" in error_of(kernel, values, ints(8), 0, out)


@on_a_gpu
def test_bulk_copies(module):
    if cudrv.Device(0).compute_capability < (9, 0):
        pytest.skip("needs compute capability 9.0")
    bulk, values = module.kernel("bulk"), np.arange(1, 1025, dtype="i4")
    for at, bad, copied, added in [
        ((0, 0, 0), None, values, values),
        ((8, 0, 0), 0, 0, 0),
        ((0, 8, 0), 1, -1, values),
        ((0, 0, -4), 2, values, 0),
        ((1, 0, 0), 0, 0, 0),
    ]:
        arrays = [with_a_gap(each) for each in (values, np.full_like(values, -1), np.full_like(values, 7))]
        if bad is None:
            bulk(*arrays, ints(*at, 4096), grid=1, block=1)
        else:
            access = f"{'writes' if bad else 'reads'} 4096 bytes at {arrays[bad].ptr + 4 * at[bad]:#x}"
            assert access in error_of(bulk, *arrays, ints(*at, 4096))
        assert (arrays[1].to_host() == copied).all()
        assert (arrays[2].to_host() == 7 + added).all()


@on_a_gpu
def test_a_texture_gives_zero_outside_its_array(configure):
    configure(debug=True)
    source = "__global__ void k(cudaTextureObject_t t, int* x) { x[threadIdx.x] = tex1Dfetch<int>(t, x[threadIdx.x]); }"
    whole, x = cudrv.full(1024, 9, "i4"), ints(3, 4, -1, 1000)
    cudrv.compile(source).kernel("k")(cudrv.Texture(whole[:4]), x, grid=1, block=4)
    assert x.to_host().tolist() == [9, 0, 0, 0]


@pytest.mark.parametrize(("arch", "options"), [("90", []), ("90", ["-G"]), ("100", [])])
def test_nvidias_assembler_takes_the_checks(arch, options):
    needs_architecture(f"sm_{arch}")
    checked = checked_ptx.with_checks(cudrv.compile_file(SOURCE, arch=f"compute_{arch}", options=options).image)
    cubin, _ = nvjitlink.link("checked", [("checked", formats.PTX, checked.image)], [f"-arch=sm_{arch}"])
    assert len(formats.contents(cubin).kernels) == 3
    assert checked.image.count(b"[%cudrv_at], %cudrv_count;") == 2
    assert [site.writes for site in checked.sites if site.alignment == 16] == [False, False, True, True]
