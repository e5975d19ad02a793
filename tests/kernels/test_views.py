"""`span` and `mdspan` parameters."""

import numpy as np
import pytest

import cudrv
from guests import Interfaced, Packer, Tensor
from support import KERNELS, SLOW_MS, python_frames

HOST = np.arange(60, dtype="f4").reshape(6, 10)
VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "cut": lambda x: x[1::2, 3:9:2],
    "row": lambda x: x[2:3],
    "column": lambda x: x[:, 4:5],
    "empty": lambda x: x[:0],
}


@pytest.fixture(scope="module")
def module():
    return cudrv.compile_file(KERNELS / "views.cu", instances=["twice<double>", "first<short>"])


def listed(kernel, view, count):
    out = cudrv.zeros(2 + count, "f4")
    kernel(view, out, grid=1, block=1)
    return out.to_host().tolist()


def expected(host):
    return [*host.shape, *host.ravel().tolist()]


def refused(message):
    return pytest.raises(cudrv.ArgumentError, match=message)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("layout", ["right", "left", "strided"])
def test_each_layout_takes_the_arrays_that_it_can_describe(module, layout, view):
    host, pinned = view(HOST), cudrv.pinned_empty(HOST.shape, "f4")
    pinned[:] = HOST
    fits = {"right": host.flags.c_contiguous, "left": host.flags.f_contiguous, "strided": True}[layout]
    for kernel in (module.kernel(layout), cudrv.load(module.image).kernel(layout)):
        for array in (view(cudrv.to_device(HOST)), view(pinned)):
            if fits:
                assert listed(kernel, array, host.size) == expected(host)
            else:
                with refused("argument (view|1): expected a (C-contiguous|column-major) array, got shape"):
                    listed(kernel, array, host.size)


@pytest.mark.parametrize("kind", [Tensor, Packer, Interfaced])
def test_other_libraries_arrays(module, raw, kind):
    whole, host = raw.array(kind, HOST), HOST[1::2, 3:9:2]
    assert listed(module.kernel("right"), whole, HOST.size) == expected(HOST)
    view = kind(whole.ptr + 13 * 4, host.shape, "f4", strides=(20, 2))
    assert listed(module.kernel("strided"), view, host.size) == expected(host)


def test_strided_tensor_is_ordered_over_its_whole_reach(module, common, raw):
    whole = raw.array(Tensor, np.zeros(100, "f4"))
    last, kernel = cudrv.from_pointer(whole.ptr + 99 * 4, 1, "f4"), module.kernel("strided")
    assert kernel.handle
    common.kernel("slow_copy")(cudrv.full(1, 5, "f4"), last, 1, SLOW_MS, threads=1, stream=cudrv.Stream())
    assert listed(kernel, Tensor(whole.ptr, (1, 2), "f4", strides=(1, 99)), 2) == [1, 2, 0, 5]


def test_fixed_extents_and_a_view_inside_a_struct(module):
    host, out = HOST.ravel()[:6].reshape(3, 2).T, cudrv.zeros(8, "f4")
    tile = cudrv.to_device(host.T).T
    assert listed(module.kernel("fixed"), tile, 6) == expected(host)
    module.kernel("unused")(tile, threads=1)
    module.kernel("nested")({"before": 1, "tile": tile, "idle": cudrv.zeros((1, 1), "i2"), "out": out}, threads=1)
    assert out.to_host().tolist() == expected(host)
    with refused(r"expected an extent of 2 on axis 0, got shape \(3, 2\)"):
        listed(module.kernel("fixed"), tile.T, 6)
    with refused(r"views\.idle: expected an int16 array, got float32"):
        module.kernel("nested")((1, tile, tile, out), threads=1)


def test_what_does_not_fit_is_refused(module):
    x, narrow = cudrv.to_device(HOST), module.kernel("narrow")
    assert listed(narrow, x[:, :3], 18) == expected(HOST[:, :3])
    assert listed(module.kernel("strided"), None, 0) == [0, 0]
    for kernel, view, message in [
        ("narrow", cudrv.zeros((6, 30), "f4")[:, :3], "indices up to 127 can span"),
        ("narrow", cudrv.zeros((43, 3), "f4"), "indices up to 127 can span"),
        ("strided", x[0], r"2 axes of its elements, got shape \(10,\)"),
        ("strided", x[::-1], r"positive multiples of 4 bytes, got .* strides \(-40, 4\)"),
        ("strided", x.view("i4"), "a float32 array, got int32"),
        ("fixed", None, "got None"),
        ("strided", HOST, "pageable"),
    ]:
        with refused(message):
            listed(module.kernel(kernel), view, 200)
    with refused("read-only"):
        module.kernel("fill")(cudrv.context().constant(HOST), 1, threads=1)


def test_write_through_a_view_is_ordered(module, common):
    x, mirror = cudrv.zeros((4, 4), "f4"), cudrv.Mirrored(np.zeros((2, 2), "f4"))
    fill = module.kernel("fill")
    fill(mirror, 3, grid=1, block=(2, 1))
    common.kernel("slow_copy")(cudrv.full(16, 1, "f4"), x, 16, SLOW_MS, threads=16, stream=cudrv.Stream())
    view = x[::2, 1:3]
    fill(view, 7, grid=1, block=(2, 2), stream=cudrv.Stream())
    assert x.to_host().tolist() == [[1, 7, 7, 1], [1] * 4] * 2
    assert mirror.host().tolist() == [[3, 3], [0, 0]]
    assert python_frames(lambda: fill(view, 7, grid=1, block=(2, 2))) == []


def test_elements_that_are_structs(module):
    host, out = np.arange(48, dtype="f4").reshape(4, 4, 3), cudrv.zeros(2, "f4")
    image = cudrv.to_device(host)
    for view in (image[::2, 1:], image.view(module.dtype("Rgb"))[::2, 1:, 0]):
        module.kernel("pixel")(view, out, threads=1)
        assert out.to_host()[0] == host[2, 2, 2]
    with refused("positive multiples of 12 bytes"):
        module.kernel("pixel")(cudrv.zeros((4, 4, 4), "f4")[..., :3], out, threads=1)
    with refused("strided view"):
        module.kernel("pixel")(image[..., ::-1], out, threads=1)


def test_spans(module):
    x, out = cudrv.to_device(HOST), cudrv.zeros(2, "f4")
    for pairs in (x, x.view("c8"), x.reshape(-1)):
        module.kernel("last")(pairs, out, threads=1)
        assert out.to_host().tolist() == [30, 59]
    for pairs, result, message in [(x[0, :3], out, "not a multiple of 8"), (x.T, out, "strided"), (x, x, "2 elements")]:
        with refused(message):
            module.kernel("last")(pairs, result, threads=1)


def test_element_type_is_deduced_and_rank_chooses_an_overload(module):
    x, out = cudrv.to_device(np.arange(4.0).reshape(2, 2)), cudrv.zeros(1, "i2")
    module.kernel("twice")(x.T, 1, threads=1)
    module.kernel("first")(cudrv.context().constant(np.array([9], "i2")), out, threads=1)
    assert (x.to_host().tolist(), out.to_host()[0]) == ([[0, 1], [5, 3]], 9)
    for shape in ((1,), (1, 1)):
        module.kernel("rank")(y := cudrv.zeros(shape, "f4"), threads=1)
        assert y.to_host().item() == len(shape)


@pytest.mark.hardware("PyTorch and CuPy do not run on the simulator")
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_real_libraries(module, view):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    for array in (torch.from_numpy(HOST).cuda(), cupy.asarray(HOST)):
        assert listed(module.kernel("strided"), view(array), view(HOST).size) == expected(view(HOST))
    repeated = torch.from_numpy(HOST).cuda()[:1].expand(3, 10)
    assert listed(module.kernel("strided"), repeated, 30) == expected(HOST[[0, 0, 0]])
    with refused("positive multiples"):
        module.kernel("fill")(repeated, 1, threads=1)
