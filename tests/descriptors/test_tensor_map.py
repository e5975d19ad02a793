"""Tensor maps."""

import gc

import numpy as np
import pytest

import cudrv
from support import KERNELS, SLOW_MS

pytestmark = pytest.mark.skipif(cudrv.Device(0).compute_capability < (9, 0), reason="needs compute capability 9.0")

SOURCE = f"""#include <cuda.h>
#include "{KERNELS / "pause.cuh"}"
struct Maps {{ int n; CUtensorMap map; }};
// A raw address stands in for the copy engine, which the simulator lacks.
__device__ void store(const CUtensorMap& map, unsigned long long address, uint64_t* out) {{
  pause({SLOW_MS});
  *(int*)address = 5;
  for (int word = 0; word < 16; word++) out[word] = map.opaque[word];
}}
#define BY_VALUE const __grid_constant__
__global__ void by_value(BY_VALUE CUtensorMap map, size_t at, uint64_t* out) {{ store(map, at, out); }}
__global__ void by_pointer(const CUtensorMap* map, size_t at, uint64_t* out) {{ store(*map, at, out); }}
__global__ void in_struct(BY_VALUE Maps maps, size_t at, uint64_t* out) {{ store(maps.map, at, out); }}
"""


@pytest.mark.parametrize("name", ["by_value", "by_pointer", "in_struct"])
def test_it_arrives_and_counts_as_a_write(name):
    kernel, x, out = cudrv.compile(SOURCE).kernel(name), cudrv.zeros((8, 8), "i4"), cudrv.zeros(16, "u8")
    tiles = cudrv.TensorMap(x, box=(4, 4))
    kernel((1, tiles) if name == "in_struct" else tiles, x.ptr, out, threads=1, stream=cudrv.Stream())
    assert x.to_host()[0, 0] == 5
    assert out.to_host().tobytes() == bytes(tiles)


@pytest.mark.hardware("the simulator has no copy engine")
def test_tile_of_a_slice_that_only_the_map_keeps():
    kernel = cudrv.compile_file(KERNELS / "hopper.cu").kernel("tile")
    host, out = np.arange(40 * 64, dtype="i4").reshape(40, 64), cudrv.zeros((8, 8), "i4")
    assert kernel.handle
    tiles = cudrv.TensorMap(cudrv.to_device(host)[::3, 4:24], box=(8, 8), readonly=True)
    with cudrv.capture() as graph:
        kernel(1, tiles, out, grid=1, block=1)
    del tiles
    gc.collect()
    litter = cudrv.zeros(host.shape, "i4")
    graph.launch()
    np.testing.assert_array_equal(out.to_host(), np.pad(host[::3, 4:24][8:, 16:], ((0, 2), (0, 4))))
    assert not litter.to_host().any()


@pytest.mark.parametrize(
    ("view", "box", "options", "message"),
    [
        (lambda x: x[:, 1:], (4, 4), {}, "start at a multiple of 16"),
        (lambda x: x[:, ::2], (4, 4), {}, "last axis must be contiguous"),
        (lambda x: x[::-1], (4, 4), {}, "positive multiples of 16"),
        (lambda x: x.reshape(-1, 2), (4, 4), {}, r"positive multiples of 16 bytes, got \(8, 4\)"),
        (lambda x: x[:0], (4, 4), {}, "1 to 5 axes"),
        (lambda x: x, 4, {}, "each of the 2 axes"),
        (lambda x: x, (257, 4), {}, "from 1 to 256"),
        (lambda x: x, (4, 3), {}, "12 bytes, which is not a multiple of 16"),
        (lambda x: x, (4, 64), {"swizzle": 128}, "256 bytes, which is more than swizzle=128"),
        (lambda x: x, (4, 4), {"swizzle": 16}, "swizzle must be"),
        (lambda x: x, (256, 256), {}, "shared memory"),
        (lambda x: x.view("i4"), (4, 4), {"fill": "nan"}, "for floats"),
    ],
)
def test_the_hardwares_rules_are_checked(view, box, options, message):
    with pytest.raises(ValueError, match=message):
        cudrv.TensorMap(view(cudrv.zeros((16, 16), "f4")), box, **options)


@pytest.mark.parametrize("dtype", ["i1", "f2", "i2", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(64,), (1, 3), (2, 1, 3, 2, 64)], ids=str)
def test_the_driver_takes_what_passes_the_checks(dtype, shape):
    box = (*[2] * (len(shape) - 1), 32 // np.dtype(dtype).itemsize)
    for swizzle in (None, 32, 128):
        assert len(bytes(cudrv.TensorMap(cudrv.empty(shape, dtype), box, swizzle))) == 128


STORING = """#include <cuda.h>
struct Maps { CUtensorMap from, to; };
__device__ void move(const CUtensorMap& from, const CUtensorMap& to) {
  __shared__ alignas(128) int tile[16];
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global.tile [%0, {0, 0}];" ::"l"(&from));
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1];"
               ::"l"(&to), "r"((unsigned)__cvta_generic_to_shared(tile)));
}
#define BY_VALUE const __grid_constant__
__global__ void apart(BY_VALUE CUtensorMap from, BY_VALUE CUtensorMap to) { move(from, to); }
__global__ void together(BY_VALUE Maps maps) { move(maps.from, maps.to); }
"""


def test_a_store_through_a_read_only_map_is_refused():
    module, table = cudrv.compile(STORING), cudrv.context().constant(np.ones((4, 4), "i4"))
    with pytest.raises(ValueError, match="needs readonly=True"):
        cudrv.TensorMap(table, (4, 4))
    fixed, free = cudrv.TensorMap(table, (4, 4), readonly=True), cudrv.TensorMap(cudrv.zeros((4, 4), "i4"), (4, 4))
    for launch in (
        lambda *maps: module.kernel("apart")(*maps, threads=0),
        lambda *maps: module.kernel("together")(maps, threads=0),
    ):
        launch(fixed, free)
        with pytest.raises(cudrv.ArgumentError, match="to: expected a tensor map that the kernel can store through"):
            launch(free, fixed)
