"""Textures."""

import gc
import pickle

import numpy as np
import pytest
from scipy import ndimage

import cudrv
from cudrv import sim
from guests import Tensor
from support import KERNELS, SLOW_MS, noise

KERNEL_FOR = {1: "line", 2: "plane", 3: "volume"}


@pytest.fixture(scope="module")
def module():
    instances = [f"{name}<float>" for name in ("fetch", "line", "plane", "volume")]
    return cudrv.compile_file(KERNELS / "textures.cu", instances=[*instances, "plane<float4>", "plane<unsigned char>"])


@pytest.fixture(scope="module")
def read(module):
    """Read a texture at coordinates that are in the array's order of axes."""

    def read(kernel, texture, points, dtype="f4", channels=()):
        at, out = np.zeros((len(points), 3), "f4"), cudrv.zeros((len(points), *channels), dtype)
        at[:, : np.shape(points)[1]] = np.array(points)[:, ::-1]
        module.kernel(kernel)(texture, cudrv.to_device(at), out, grid=1, block=len(points))
        return out.to_host()

    return read


@pytest.mark.parametrize("shape", [(24,), (5, 8), (3, 4, 5)], ids=str)
@pytest.mark.parametrize(("filter", "order"), [("point", 0), ("linear", 1)])
@pytest.mark.parametrize(
    ("address", "mode"),
    [("clamp", "nearest"), ("border", "grid-constant"), ("wrap", "grid-wrap"), ("mirror", "reflect")],
)
def test_sampling_agrees_with_scipy(read, shape, filter, order, address, mode):
    host, normalized = noise(shape, "f4"), address in ("wrap", "mirror")
    texture = cudrv.Texture(cudrv.to_device(host), filter, address, normalized, copy=len(shape) == 3)
    # Odd eighths are exact in the hardware's weights, and are on no texel's edge.
    points = (2 * np.random.default_rng(1).integers(-8, 4 * np.array(shape) + 8, (100, len(shape))) + 1) / 8
    found = read(f"{KERNEL_FOR[len(shape)]}<float>", texture, points / shape if normalized else points)
    expected = ndimage.map_coordinates(host.astype("f8"), points.T - 0.5, order=order, mode=mode)
    np.testing.assert_allclose(found, expected, atol=0.03 * order)


def test_one_axis_serves_both_functions_and_is_a_view(read):
    x = cudrv.to_device(np.arange(10, 20, dtype="f4"))
    texture = cudrv.Texture(x)
    x[3:4].fill(-1, stream=cudrv.Stream())
    assert read("fetch<float>", texture, [[3], [9], [10]]).tolist() == [-1, 19, 0]
    assert read("line<float>", texture, [[3.5], [9.5], [10.5]]).tolist() == [-1, 19, 19]


def test_types_and_channels(read, module, raw):
    host, at = np.arange(64, dtype="u1").reshape(2, 32), [[1.5, 2.5]]
    texture = cudrv.Texture(cudrv.to_device(host))
    assert read("plane<unsigned char>", texture, at, "u1") == 34
    np.testing.assert_allclose(read("plane<float>", texture, at), 34 / 255, rtol=1e-6)
    assert read("plane<float>", cudrv.Texture(cudrv.to_device(host.astype("f2"))), at) == 34
    assert read("plane<float>", cudrv.Texture(raw.array(Tensor, host.astype("f4")), copy=True), at) == 34
    pixels = cudrv.to_device(host.astype("f4").reshape(2, 8, 4))
    for texture in (cudrv.Texture(pixels, channels=4), cudrv.Texture(pixels.view(module.dtype("float4"))[..., 0])):
        assert (texture.shape, read("plane<float4>", texture, at, channels=[4]).tolist()) == (
            (2, 8),
            [[40, 41, 42, 43]],
        )


def test_layout_that_allows_no_view_needs_a_copy(read):
    host = noise((8, 16), "f4")
    x = cudrv.to_device(host)
    assert read("plane<float>", cudrv.Texture(x[::2, :5]), [[1.5, 4.5]]) == host[2, 4]
    for view, problem in [
        (lambda x: x[:, 1:], "address is not a multiple of 512"),
        (lambda x: x.T, "last axis is strided"),
        (lambda x: x.reshape(32, 4), "rows are 16 bytes apart"),
        (lambda x: x.reshape(2, 4, 16)[:, ::2], "three axes"),
    ]:
        with pytest.raises(ValueError, match=f"{problem}.*copy=True"):
            cudrv.Texture(view(x))
        source = x.copy()
        texture, ndim = cudrv.Texture(view(source), copy=True), view(host).ndim
        source.fill(0)
        assert read(f"{KERNEL_FOR[ndim]}<float>", texture, [[1.5] * ndim]) == view(host)[(1,) * ndim]


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "error", "message"),
    [
        (8, "f8", {}, TypeError, "got float64"),
        (8, "f4,f4,f4", {}, TypeError, "1, 2 or 4 numbers"),
        (8, "i4", {"filter": "linear"}, ValueError, "cannot interpolate int32"),
        (8, "f4", {"filter": "cubic"}, ValueError, "filter must be"),
        (8, "f4", {"address": "wrap"}, ValueError, "need normalized=True"),
        (8, "f4", {"address": ("clamp", "clamp")}, ValueError, "one for each axis"),
        ((8, 3), "f4", {"channels": 4}, ValueError, "last axis of 4"),
        ((0, 8), "f4", {}, ValueError, "at least one texel"),
        ((1, 1, 1, 8), "f4", {}, ValueError, "one to three axes"),
        (2**20, "u1", {"filter": "linear"}, ValueError, r"at most \(131072,\)"),
    ],
)
def test_the_hardwares_rules_are_checked(shape, dtype, options, error, message):
    with pytest.raises(error, match=message):
        cudrv.Texture(cudrv.empty(shape, dtype), **options)


def test_kernel_that_would_read_it_wrongly_is_refused(read, module):
    row, image = cudrv.zeros(8, "f4"), cudrv.zeros((8, 8), "i4")
    for kernel, texture, expected in [
        ("plane<float>", cudrv.Texture(row), "tex2D<float>"),
        ("fetch<float>", cudrv.Texture(row, filter="linear"), "tex1Dfetch<float>"),
        ("plane<float>", cudrv.Texture(image), "tex2D<float>, got .* which serves tex2D<int>"),
    ]:
        with pytest.raises(cudrv.ArgumentError, match=f"argument texture: expected a texture for {expected}"):
            read(kernel, texture, [[0]])
    with pytest.raises(cudrv.ArgumentError, match=r"expected an integer .* got a Texture"):
        module.kernel("count")(cudrv.Texture(row), threads=1)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(cudrv.Texture(row))


UNCLEAR = """
__global__ void as_float(cudaTextureObject_t a, cudaTextureObject_t b, int first, float* out) {
  *out = tex2D<float>(first ? a : b, 1, 0);
}
__global__ void listed(const cudaTextureObject_t* textures, float* out) {
  *out = tex2D<float>(textures[0], 1, 0) + tex2D<int>(textures[1], 1, 0);
}
__global__ void both(cudaTextureObject_t row, float* out) { *out = tex1D<float>(row, 1) + tex1Dfetch<float>(row, 1); }
"""


@pytest.mark.parametrize("options", [[], ["-G"]], ids=str)
def test_way_of_reading_is_never_guessed(options):
    module, out = cudrv.compile(UNCLEAR, options=options), cudrv.zeros((), "f4")
    octets, labels = cudrv.full((4, 32), 51, "u1"), cudrv.Texture(cudrv.full((4, 32), 3, "i4"))
    module.kernel("as_float")(cudrv.Texture(octets), cudrv.Texture(octets), 1, out, threads=1)
    assert out.to_host() == pytest.approx(0.2)
    with pytest.raises(cudrv.ArgumentError, match=r"textures\[0\]: .* read_by="):
        module.kernel("listed")([cudrv.Texture(octets), labels], out, threads=1)
    module.kernel("listed")([cudrv.Texture(octets, read_by="tex2D<float>"), labels], out, threads=1)
    assert out.to_host() == pytest.approx(3.2)
    with pytest.raises(cudrv.ArgumentError, match="argument row: expected a texture"):
        module.kernel("both")(cudrv.Texture(cudrv.zeros(8, "f4")), out, threads=1)


def test_way_of_reading_is_not_guessed_where_there_is_no_ptx():
    source = """__device__ float read(cudaTextureObject_t);
    __global__ void k(cudaTextureObject_t row, float* out) { *out = read(row); }"""
    other = "__device__ float read(cudaTextureObject_t row) {\n return tex1D<float>(row, 2.5f); }"
    kernel = cudrv.compile(source, link=[other]).kernel("k")
    row, out = cudrv.to_device(np.arange(8, dtype="f4")), cudrv.zeros((), "f4")
    with pytest.raises(cudrv.ArgumentError, match="read_by="):
        kernel(cudrv.Texture(row), out, threads=1)
    kernel(cudrv.Texture(row, read_by="tex1D<float>"), out, threads=1)
    assert out.to_host() == 2


@pytest.mark.parametrize("captured", [False, True])
def test_it_is_ordered_and_kept_alive(module, captured):
    x, out, kernel = cudrv.full(8, 2, "f4"), cudrv.zeros((), "f4"), module.kernel("slow_sum")
    assert kernel.handle

    def launch(stream=None):
        textures = [cudrv.Texture(x), cudrv.Texture(cudrv.full(8, 30, "f4"))]
        kernel({"ms": SLOW_MS, "both": textures}, out, threads=1, stream=stream)

    if captured:
        with cudrv.capture() as graph:
            launch()
        gc.collect()
        cudrv.context().allocator.trim()
        graph.launch(cudrv.Stream())
    else:
        launch(cudrv.Stream())
    x.fill(9)
    litter = [cudrv.full(8, 9, "f4") for _ in range(4)]
    assert (out.to_host(), len(litter)) == (32, 4)


@pytest.mark.alone
def test_cuda_array_counts_against_the_limit_and_is_given_back(allocator, configure):
    x = cudrv.zeros((64, 64, 64), "f4")
    configure(memory_limit=allocator.stats().reserved + 3 * x.nbytes // 2)
    for _ in range(3):
        cudrv.Texture(x, copy=True)
    texture = cudrv.Texture(x, copy=True)
    with pytest.raises(cudrv.OutOfMemoryError):
        cudrv.Texture(x, copy=True)
    del texture, x
    gc.collect()
    allocator.trim()
    assert allocator.stats().reserved == 0
    assert not sim.installed() or "textures" not in sim.live_handles()
