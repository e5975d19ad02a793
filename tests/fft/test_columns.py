"""Leading axes that cudrv's own kernel transforms, against NumPy in double precision."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cudrv
from cudrv.fft.cufft.plan_cache import cache_of
from cudrv.fft.native import columns
from support import SLOW_MS, examples, layouts, noise, relative_error, widened

TOLERANCE = 5e-7


@pytest.fixture(autouse=True)
def hopper():
    if cudrv.context().device.compute_capability[0] != 9:
        pytest.skip("the kernel is used only on Hopper")
    cudrv.fft.clear_cache()
    yield
    cudrv.fft.clear_cache()


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(columns, "_LEAST_BYTES", 1)


def check(name, host, **keywords):
    """Returns the rank of each cuFFT plan that the call used."""
    device = cudrv.to_device(host)
    found = getattr(cudrv.fft, name)(device, **keywords)
    assert found.contiguous
    assert relative_error(found.to_host(), getattr(np.fft, name)(widened(host), **keywords)) < TOLERANCE
    np.testing.assert_array_equal(device.to_host(), host)
    return [len(key.lengths) for key, _ in cache_of(device.context).plans()]


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("width", [4, 5])
@pytest.mark.parametrize("length", [1 << power for power in range(4, 15)])
def test_every_length_in_rows_that_are_aligned_or_not(length, width):
    host = noise((length, width), "c8")
    assert check("fft", host, axis=0) == check("ifft", host, axis=0) == []


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize(
    ("name", "dtype", "shape", "keywords", "plans"),
    [
        ("fft", "c8", (3, 64, 67), {"axis": 1, "norm": "ortho"}, 0),
        ("ifft", "c8", (2, 2048, 5), {"axis": 1}, 0),
        ("fft", "f4", (2, 50, 6), {"axis": 1, "n": 64}, 0),
        ("ifft", "c8", (100, 6), {"axis": 0, "n": 32, "norm": "forward"}, 0),
        ("fft2", "c8", (16, 32, 3), {"axes": (0, 1)}, 0),
        ("ifft2", "c8", (2, 32, 10), {}, 1),
        ("fft2", "f2", (32, 10), {"s": (32, 130), "axes": (0, 1)}, 1),
        ("rfft2", "f4", (2048, 8), {}, 1),
        ("irfft2", "c8", (2048, 5), {}, 1),
        ("irfft2", "c8", (32, 5), {"s": (32, 13), "axes": (0, 1)}, 1),
        ("rfftn", "f4", (16, 32, 6), {"norm": "forward"}, 1),
        ("irfftn", "c8", (16, 32, 4), {}, 1),
    ],
    ids=str,
)
def test_cufft_is_left_only_the_last_axis(name, dtype, shape, keywords, plans):
    assert check(name, noise(shape, dtype), **keywords) == [1] * plans


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize(
    ("name", "shape", "keywords"),
    [
        ("fft2", (2, 32, 32), {}),
        ("ifft2", (24, 16), {}),
        ("ifft2", (20, 16), {"s": (32, 16), "axes": (0, 1)}),
        ("irfft2", (9, 16), {"axes": (1, 0)}),
    ],
    ids=["short rows", "another length", "padded columns", "real columns"],
)
def test_axes_that_gain_nothing_share_a_plan(name, shape, keywords):
    assert check(name, noise(shape, "c8"), **keywords) == [2]


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", TOLERANCE), ("f2", 1e-3)])
def test_onnx_dft(dtype, tolerance):
    host = noise((2, 64, 5, 2), dtype)
    found = cudrv.fft.dft(host, axis=1, inverse=True).to_host().astype("f8") @ [1, 1j]
    assert relative_error(found, np.fft.ifft(host.astype("f8") @ [1, 1j], axis=1)) < tolerance
    assert cudrv.fft.cache_stats().plans == 0


@pytest.mark.parametrize(
    ("dtype", "shape", "least_bytes"), [("c8", (64, 8), columns._LEAST_BYTES), ("c16", (64, 8), 1), ("c8", (48, 8), 1)]
)
def test_small_arrays_doubles_and_other_lengths_go_to_cufft(monkeypatch, dtype, shape, least_bytes):
    monkeypatch.setattr(columns, "_LEAST_BYTES", least_bytes)
    assert check("fft", noise(shape, dtype), axis=0) == [1]


@pytest.mark.usefixtures("any_size")
def test_a_plan_stays_cuffts():
    host, plan = noise((64, 8), "c8"), cudrv.fft.plan((64, 8), "c8", axes=(0,))
    assert relative_error(plan.execute(host).to_host(), np.fft.fft(widened(host), axis=0)) < TOLERANCE
    assert cudrv.fft.cache_stats().plans == 1


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("length", [64, 2048])
@pytest.mark.parametrize("shift", [0, 1, 5], ids=["in place", "a column on", "a row on"])
def test_out_may_overlap_the_input(length, shift):
    host = noise(5 * length + 5, "c8")
    device = cudrv.to_device(host)
    x, out = (device[start : start + 5 * length].reshape(length, 5) for start in (0, shift))
    cudrv.fft.ifft(x, axis=0, out=out)
    assert relative_error(out.to_host(), np.fft.ifft(widened(host[:-5]).reshape(-1, 5), axis=0)) < TOLERANCE


@pytest.mark.usefixtures("any_size")
def test_a_column_that_is_not_finite_spoils_no_other():
    host = noise((2, 256, 5), "c8")
    host[1, 7, 2] = np.nan
    found = cudrv.fft.fft(host, axis=1).to_host()
    assert np.isnan(found[1, :, 2]).all()
    assert np.isnan(found).sum() == 256


@pytest.mark.usefixtures("any_size")
def test_many_sliced_axes():
    host, key = noise((3, 3, 16, 3, 3, 3), "c8"), np.s_[1:, 1:, :, 1:, 1:, 1:]
    found = cudrv.fft.fft(cudrv.to_device(host)[key], axis=2).to_host()
    assert relative_error(found, np.fft.fft(widened(host[key]), axis=2)) < TOLERANCE


@pytest.mark.usefixtures("any_size")
def test_is_ordered_and_can_be_captured(common):
    host = noise((2048, 5), "c8")
    source, x, expected = cudrv.to_device(host), cudrv.zeros(host.shape, "c8"), np.fft.fft(widened(host), axis=0)
    cudrv.fft.fft(x, axis=0)
    with cudrv.capture() as graph:
        replayed = cudrv.fft.fft(x, axis=0)
    count = 2 * x.size
    common.kernel("slow_copy")(source.view("f4"), x.view("f4"), count, SLOW_MS, threads=count, stream=cudrv.Stream())
    found = cudrv.fft.fft(x, axis=0, stream=cudrv.Stream())
    graph.launch()
    assert relative_error(found.to_host(), expected) < TOLERANCE
    assert relative_error(replayed.to_host(), expected) < TOLERANCE


@pytest.mark.usefixtures("any_size")
@settings(max_examples=examples(150))
@given(st.data())
def test_any_axes_strides_and_out(monkeypatch, data):
    # So that short columns take two sweeps too.
    monkeypatch.setattr(columns, "_LONGEST_SPLIT_SWEEP", 128)
    name = data.draw(st.sampled_from(["fftn", "ifftn", "rfftn", "irfftn"]))
    leading = data.draw(st.sampled_from([(16,), (256,), (2, 32), (256, 2), (16, 16), (16, 1, 3)]))
    shape = (*leading, data.draw(st.sampled_from([2, 3, 5, 9, 16])))
    chosen = data.draw(st.sets(st.integers(0, len(leading) - 1), min_size=1))
    axes = [*chosen, -1] if "rfft" in name or data.draw(st.booleans()) else list(chosen)
    layout = data.draw(layouts(shape))
    host = noise(layout.base_shape, "f4" if name == "rfftn" else data.draw(st.sampled_from(["c8", "c8", "f4"])))
    x, transform = layout.view(cudrv.to_device(host)), getattr(cudrv.fft, name)
    expected = getattr(np.fft, name)(widened(layout.view(host)), axes=axes)
    for source in (x, x.copy()):
        result = transform(source, axes=axes)
        assert relative_error(result.to_host(), expected) < TOLERANCE
        place = data.draw(layouts(expected.shape))
        surroundings = cudrv.full(place.base_shape, 7, result.dtype)
        transform(source, axes=axes, out=place.view(surroundings))
        found = surroundings.to_host()
        assert relative_error(place.view(found), expected) < TOLERANCE
        place.view(found)[...] = 7
        assert (found == 7).all()
        np.testing.assert_array_equal(source.to_host(), layout.view(host))


@pytest.mark.hardware("the simulator would take hours")
@pytest.mark.parametrize(
    ("name", "shape", "keywords", "plans"),
    [
        ("fft", (4096, 1024), {"axis": 0}, 0),
        ("ifft", (3, 1024, 1001), {"axis": 1}, 0),
        ("fft", (1 << 17, 17), {"axis": 0}, 0),
        ("ifft", (1 << 20, 4), {"axis": 0}, 0),
        ("fft", (1 << 22, 4), {"axis": 0}, 0),
        ("rfft2", (4096, 2048), {}, 1),
        ("irfftn", (128, 128, 257), {}, 0),
    ],
    ids=str,
)
def test_large_arrays(name, shape, keywords, plans):
    assert check(name, noise(shape, "f4" if name == "rfft2" else "c8"), **keywords) == [1] * plans


@pytest.mark.alone
@pytest.mark.hardware("it takes 24 GiB")
def test_past_2_to_the_32_bytes():
    if cudrv.context().device.total_memory < 40 << 30:
        pytest.skip("the device is too small")
    host, x = noise((8192, 3), "c8"), cudrv.zeros((8192, 1 << 17), "c8")
    cudrv.memcpy(x[:, -3:], host)
    assert relative_error(cudrv.fft.fft(x, axis=0)[:, -3:].to_host(), np.fft.fft(widened(host), axis=0)) < TOLERANCE
