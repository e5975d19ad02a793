"""Transforms against NumPy in double precision."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cudrv
from cudrv import sim
from guests import Interfaced
from support import SLOW_MS, examples, layouts, noise, python_frames, relative_error, widened

INPUTS = {"fft": ("c8", "c16"), "ifft": ("c8", "c16"), "rfft": ("f4", "f8"), "irfft": ("c8", "c16")}
CASES = [(name, dtype) for name, dtypes in INPUTS.items() for dtype in dtypes]


def check(name, device, host, **keywords):
    reference = getattr(np.fft, name)
    expected = reference(widened(host), **keywords)
    result = getattr(cudrv.fft, name)(device, **keywords)
    single = host.dtype in ("f2", "f4", "c8")
    assert result.shape == expected.shape
    assert result.dtype == ({"f": "f4", "c": "c8"}[expected.dtype.kind] if single else expected.dtype)
    assert result.contiguous
    assert relative_error(result.to_host(), expected) < (2e-6 if single else 1e-13)
    if isinstance(device, cudrv.DeviceArray):
        np.testing.assert_array_equal(device.to_host(), host)


@pytest.mark.parametrize(("name", "dtype"), CASES)
@pytest.mark.parametrize("shape", [(2,), (1024,), (1009,), (3, 15), (2, 3, 100), (0, 8)], ids=str)
def test_last_axis_in_both_precisions(name, dtype, shape):
    host = noise(shape, dtype)
    check(name, cudrv.to_device(host), host)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_length_norm_and_axis(name, dtype):
    host = noise((3, 4, 10), dtype)
    device = cudrv.to_device(host)
    for n in (1, 2, 7, 10, 31):
        check(name, device, host, n=n)
    for norm in ("backward", "ortho", "forward"):
        check(name, device, host, norm=norm)
    check(name, device, host, axis=0)
    check(name, device, host, n=6, axis=-2)


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("key", [np.s_[1, 1:], np.s_[1:], np.s_[::-1, ::2], np.s_[:, 3]], ids=str)
def test_any_slice_works(name, key):
    host = noise((4, 9), INPUTS[name][0])
    check(name, cudrv.to_device(host)[key], host[key])


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_two_and_more_axes(name, dtype):
    host = noise((2, 3, 4, 5, 6), dtype)
    device = cudrv.to_device(host)
    for keywords in [{}, {"axes": (0, 1)}, {"axes": (3, 1)}, {"s": (7, 3), "axes": (-2, -1), "norm": "ortho"}]:
        check(f"{name}2", device, host, **keywords)
    for keywords in [
        {},
        {"axes": (4, 0, 2, 1)},
        {"axes": (1, 4, 1), "s": (2, -1, 5)},
        {"axes": (2, 2)},
        {"axes": [3, 4], "s": [1, 1]},
        {"axes": np.array([3, 4]), "s": np.array([4, 1])},
    ]:
        check(f"{name}n", device, host, **keywords)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forms_that_numpy_still_takes():
    host = noise((3, 4, 5), "c16")
    check("fftn", host, host, s=(2, 6))
    check("irfftn", host, host, s=(3, None), axes=(0, 1))
    check("ifftn", host, host, axes=())
    check("fft", host[:, :, :0], host[:, :, :0], n=4)
    check("irfft2", host[:0], host[:0])


@st.composite
def calls(draw):
    """A function's name, its input's shape and dtype, and its arguments."""
    name = draw(st.sampled_from(list(INPUTS)))
    extents = st.sampled_from([1, 2, 3, 4, 5, 8, 13, 16])
    shape = draw(st.lists(extents, min_size=1, max_size=4).map(tuple))
    dtype = draw(st.sampled_from([*INPUTS[name] * 3, "f4", "i2"]))
    axes = draw(st.lists(st.integers(-len(shape), len(shape) - 1), min_size=1, max_size=4))
    resized = st.lists(extents | st.just(131) if len(axes) == 1 else extents, min_size=len(axes), max_size=len(axes))
    s = draw(resized if name == "irfft" and shape[axes[-1]] == 1 else st.none() | resized)
    keywords = {"norm": draw(st.sampled_from([None, "backward", "ortho", "forward"]))}
    if len(axes) == 1:
        return name, shape, dtype, keywords | {"n": s and s[0], "axis": axes[0]}
    return f"{name}n", shape, dtype, keywords | {"s": s, "axes": axes}


@settings(max_examples=examples(400))
@given(calls(), st.data())
def test_any_shape_axes_strides_and_norm(call, data):
    name, shape, dtype, keywords = call
    layout = data.draw(layouts(shape))
    host = noise(layout.base_shape, dtype)
    device = cudrv.to_device(host)
    expected = getattr(np.fft, name)(widened(layout.view(host)), **keywords)
    result_dtype = getattr(np.fft, name)(layout.view(host), **keywords).dtype
    tolerance = 1e-5 if result_dtype in ("f4", "c8") else 1e-13

    def run(out):
        return getattr(cudrv.fft, name)(layout.view(device), out=out, **keywords)

    result = run(None)
    assert (result.shape, result.dtype, result.contiguous) == (expected.shape, result_dtype, True)
    assert relative_error(result.to_host(), expected) < tolerance

    place = data.draw(layouts(expected.shape))
    surroundings = cudrv.full(place.base_shape, 7, result_dtype)
    run(place.view(surroundings))
    found = surroundings.to_host()
    assert relative_error(place.view(found), expected) < tolerance
    place.view(found)[...] = 7
    assert (found == 7).all()
    np.testing.assert_array_equal(device.to_host(), host)

    if (expected.shape, result_dtype) == (shape, dtype):
        assert relative_error(run(layout.view(device)).to_host(), expected) < tolerance


@pytest.mark.hardware("only real cuFFT takes several passes over long transforms")
@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("n", [1 << 17, 100_000, 10_007, 2 * 10_007])
def test_long_strided_transforms_touch_nothing_else(name, n):
    for shape, key, axis in [((n, 6), np.s_[:, 2:5], 0), ((3, n + 6), np.s_[:, :-6], 1), ((3, n, 2), np.s_[..., 0], 1)]:
        host = noise(shape, INPUTS[name][0])
        device, expected = cudrv.to_device(host), getattr(np.fft, name)(widened(host[key]), axis=axis)
        wider = list(shape)
        wider[axis] += expected.shape[axis] - n
        out = cudrv.full(wider, 7, "f4" if name == "irfft" else "c8")
        getattr(cudrv.fft, name)(device[key], axis=axis, out=out[key])
        found = out.to_host()
        assert relative_error(found[key], expected) < 1e-5
        found[key] = 7
        assert (found == 7).all()
        np.testing.assert_array_equal(device.to_host(), host)


@pytest.mark.parametrize("name", INPUTS)
def test_middle_axis_with_large_slabs(name):
    host = noise((4, 1024, 1040), INPUTS[name][0]) if not sim.installed() else noise((3, 16, 20), INPUTS[name][0])
    check(name, cudrv.to_device(host), host, axis=1)


@pytest.mark.simulator("it counts cuFFT's and the driver's calls")
@pytest.mark.parametrize(
    ("name", "key", "keywords", "executions", "passes"),
    [
        ("fft", np.s_[:], {"axis": 0}, 1, 0),
        ("fft", np.s_[:, :, ::2], {}, 1, 0),
        ("fft", np.s_[:], {"n": 5}, 1, 0),
        ("fft", np.s_[:2], {"axis": 1}, 2, 0),
        ("fft2", np.s_[:, :3, :5], {}, 1, 0),
        ("fftn", np.s_[:], {}, 1, 0),
        ("rfft", np.s_[:], {"axis": 0}, 1, 0),
        ("ifftn", np.s_[:], {}, 1, 1),
        ("ifft", np.s_[:, :, ::-1], {"n": 20}, 1, 1),
        ("fft", np.s_[:], {"axis": 1}, 1, 2),
    ],
)
def test_cufft_reads_what_it_can_where_it_lies(name, key, keywords, executions, passes):
    host = noise((6, 4, 8), "f4" if name == "rfft" else "c8")
    device, before = cudrv.to_device(host)[key], sim.calls()
    result = getattr(cudrv.fft, name)(device, **keywords)
    made = sim.calls() - before
    copies = sum(count for call, count in made.items() if call.startswith(("cuLaunch", "cuMemcpy")))
    assert (made["cufftXtExec"], copies) == (executions, passes)
    assert relative_error(result.to_host(), getattr(np.fft, name)(widened(host[key]), **keywords)) < 1e-6


@pytest.mark.simulator("it counts the driver's calls")
@pytest.mark.parametrize(
    ("name", "shape", "axes", "passes"),
    [
        ("fftn", (4096, 40), [0], 0),
        ("fftn", (8192, 20), [0], 2),
        ("fftn", (8192, 2), [0], 0),
        ("fftn", (1009, 200), [0], 2),
        ("fftn", (256, 256, 3), [0, 1], 2),
        ("rfftn", (1024, 300), [0], 0),
        ("rfftn", (2048, 150), [0], 2),
    ],
)
def test_transposes_replace_the_strides_that_cufft_is_slow_on(name, shape, axes, passes):
    host = noise(shape, "f4" if name == "rfftn" else "c8")
    device, before = cudrv.to_device(host), sim.calls()
    result = getattr(cudrv.fft, name)(device, axes=axes)
    assert sum(count for call, count in (sim.calls() - before).items() if call.startswith("cuLaunch")) == passes
    assert relative_error(result.to_host(), getattr(np.fft, name)(widened(host), axes=axes)) < 1e-6


def test_repeated_call_runs_no_planning():
    x = cudrv.zeros((4, 8), "c8")
    cudrv.fft.fft(x)
    cudrv.fft.fft(x, axis=0)
    assert python_frames(lambda: cudrv.fft.fft(x)) == ["fft"]


def test_route_is_not_reused_for_arrays_that_lie_otherwise():
    host = noise(40, "f4")
    device = cudrv.to_device(host)
    for start in (0, 1, 2, 4):
        check("rfft", device[start : start + 16], host[start : start + 16])
    for target in (np.s_[16:32], np.s_[:16], np.s_[2:18]):
        host = noise(32, "c8")
        device = cudrv.to_device(host)
        result = cudrv.fft.fft(device[:16], out=device[target])
        assert relative_error(result.to_host(), np.fft.fft(widened(host[:16]))) < 1e-6
    cudrv.fft.fft(device, n=2, axis=0, out=cudrv.empty(2, "c8"))
    with pytest.raises(ValueError, match="read-only"):
        cudrv.fft.fft(device, n=2, axis=0, out=cudrv.context().constant(np.zeros(2, "c8")))
    for keywords in ({"n": 2.0, "axis": 0}, {"n": 2, "axis": 0.0}):
        with pytest.raises(TypeError, match="integer"):
            cudrv.fft.fft(device, out=cudrv.empty(2, "c8"), **keywords)


@pytest.mark.parametrize(("name", "dtype"), CASES)
@pytest.mark.parametrize("axis", [0, 1])
def test_stride_of_zero(raw, name, dtype, axis):
    row = noise(12, dtype)
    broadcast = Interfaced(raw.memory(row), (5, 12), dtype, strides=(0, 1))
    check(name, cudrv.asarray(broadcast), np.broadcast_to(row, (5, 12)), axis=axis)


@pytest.mark.parametrize("n", [1, 7, 15, 131])
def test_real_transforms_of_odd_length_in_place(n):
    host, spectrum = noise((3, n), "f4"), cudrv.empty((3, n // 2 + 1), "c8")
    signal = spectrum.view("f4")[:, :n]
    cudrv.memcpy(signal, host)
    assert relative_error(cudrv.fft.rfft(signal, out=spectrum).to_host(), np.fft.rfft(widened(host))) < 2e-6
    assert relative_error(cudrv.fft.irfft(spectrum, n, out=signal).to_host(), host) < 2e-6


def test_overlapping_frames():
    host = noise(64, "f4")
    check("rfft", cudrv.to_device(host).frames(16, 4), np.lib.stride_tricks.sliding_window_view(host, 16)[::4])


def test_irfft2_twice_from_one_spectrum():
    host = noise((30, 50), "c8")
    device = cudrv.to_device(host)
    np.testing.assert_array_equal(cudrv.fft.irfft2(device).to_host(), cudrv.fft.irfft2(device).to_host())
    check("irfft2", device, host)


def test_mirrored_input_and_output():
    host = noise((3, 8), "c8")
    source, target = cudrv.Mirrored(host), cudrv.Mirrored(np.zeros_like(host))
    result = cudrv.fft.fft(source, out=target)
    assert (source.location, target.location, result.readonly) == ("both", "device", True)
    cudrv.fft.ifft(target, out=target)
    assert relative_error(target.host(), host) < 1e-6
    with pytest.raises(ValueError, match="shape"):
        cudrv.fft.fft(source, n=4, out=target)
    assert target.location == "both"


def test_every_step_follows_a_slow_writer_on_another_stream(common):
    host, first, second = noise((6, 16, 16), "c8"), cudrv.Stream(), cudrv.Stream()
    source, x = cudrv.to_device(host), cudrv.zeros(host.shape, "c8")
    cudrv.fft.irfft(x, axis=1)
    common.kernel("spin")(SLOW_MS, threads=1, stream=first)
    cudrv.memcpy_async(x, source, stream=first)
    result = cudrv.fft.irfft(x, axis=1, stream=second)
    x.fill(0, stream=first)
    assert relative_error(result.to_host(), np.fft.irfft(widened(host), axis=1)) < 1e-6


def test_transform_in_place_that_runs_out_of_memory_loses_nothing(allocator, configure):
    host = noise(10_007, "c8")
    x = cudrv.to_device(host)
    configure(memory_limit=allocator.stats().live)
    with pytest.raises(cudrv.OutOfMemoryError):
        cudrv.fft.ifft(x[::-1], out=x[::-1])
    np.testing.assert_array_equal(x.to_host(), host)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("fftn", {"s": (2, 2), "axes": (0,)}),
        ("fftn", {"s": (0, 2), "axes": (0, 1)}),
        ("fftn", {"s": (2.0, 2), "axes": (0, 1)}),
        ("fftn", {"axes": (2,)}),
        ("fftn", {"axes": 1}),
        ("fft2", {"norm": "Ortho"}),
        ("fft", {"norm": ["ortho"]}),
        ("fft", {"n": -1}),
        ("rfft2", {}),
        ("irfftn", {"axes": ()}),
    ],
    ids=str,
)
def test_errors_are_of_numpys_types(name, keywords):
    host = noise((3, 4), "c8")
    with pytest.raises((ValueError, TypeError, IndexError)) as expected:
        getattr(np.fft, name)(host, **keywords)
    with pytest.raises(expected.type):
        getattr(cudrv.fft, name)(host, **keywords)


def test_view_that_is_not_aligned_to_its_dtype():
    host = noise(8, "f4")
    octets = cudrv.zeros(33, "u1")
    cudrv.memcpy(octets[1:], host.view("u1"))
    check("rfft", octets[1:].view("f4"), host)
    cudrv.fft.irfft(np.fft.rfft(2 * host), out=octets[1:].view("f4"))
    assert relative_error(octets[1:].to_host().view("f4"), 2 * host) < 1e-6


@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f2", "f4", "f8"])
def test_other_dtypes_and_host_arrays(dtype):
    host = noise(12, dtype)
    check("fft", cudrv.to_device(host), host)
    check("rfft", host, host)


@pytest.mark.parametrize("n", [1000, 8192, 8191])
def test_irfft_ignores_the_imaginary_parts_that_numpy_ignores(n):
    host = noise(n // 2 + 1, "c8")
    host[[0, -1]] += 1000j
    check("irfft", cudrv.to_device(host), host, n=n)


@pytest.mark.parametrize("name", ["fft", "ifft"])
def test_out_in_place_overlapping_and_strided(name):
    for source, target in [(np.s_[:16], np.s_[:16]), (np.s_[:16], np.s_[4:20]), (np.s_[:16], np.s_[::-2])]:
        host = noise(32, "c16")
        device = cudrv.to_device(host)
        out = device[target]
        assert getattr(cudrv.fft, name)(device[source], out=out) is out
        host[target] = getattr(np.fft, name)(host[source])
        assert relative_error(device.to_host(), host) < 1e-14


def test_real_output_at_an_odd_offset():
    spectrum, out = noise(5, "c8"), cudrv.zeros(9, "f4")
    cudrv.fft.irfft(spectrum, out=out[1:])
    assert relative_error(out.to_host(), np.r_[0, np.fft.irfft(spectrum.astype("c16"))]) < 1e-6


def test_bad_input_names_its_cause():
    x = cudrv.zeros(8, "c8")
    for call, error, message in [
        (lambda: cudrv.fft.rfft(x), TypeError, "real values"),
        (lambda: cudrv.fft.fft(x, n=0), ValueError, "at least one point"),
        (lambda: cudrv.fft.fft(x[:0]), ValueError, "at least one point"),
        (lambda: cudrv.fft.irfft(x[:1]), ValueError, "at least one point"),
        (lambda: cudrv.fft.fft(x, n=2**70), ValueError, "too large"),
        (lambda: cudrv.fft.fft(x, n=2.0), TypeError, "integer"),
        (lambda: cudrv.fft.fft(x[0]), np.exceptions.AxisError, "out of bounds"),
        (lambda: cudrv.fft.fft(x, norm="unit"), ValueError, "norm must be"),
        (lambda: cudrv.fft.fft(x.view("S8")), TypeError, r"got \|S8"),
        (lambda: cudrv.fft.fft(x, out=x[1:]), ValueError, r"shape, \(8,\)"),
        (lambda: cudrv.fft.fft(x, out=x.view("f8")), TypeError, "dtype, complex64"),
        (lambda: cudrv.fft.fft(x, out=np.zeros(8, "c8")), TypeError, "device array"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_one_shape_on_two_devices(second_device):
    host = noise(64, "c8")
    for index in (0, 1, 0):
        with cudrv.context(index):
            device = cudrv.to_device(host)
        check("fft", device, host)


@pytest.mark.alone
@pytest.mark.hardware("it takes 32 GiB of device memory")
def test_more_than_two_to_the_31_elements(allocator):
    if cudrv.context().device.total_memory < 36 << 30:
        pytest.skip("needs 36 GiB of device memory")
    rows, x = noise((2, 4096), "c8"), cudrv.zeros((2**19 + 1, 4096), "c8")
    cudrv.memcpy(x[:: 2**19], rows)
    assert relative_error(cudrv.fft.fft(x)[:: 2**19].to_host(), np.fft.fft(rows.astype("c16"))) < 1e-6
    assert relative_error(cudrv.fft.ifft(x)[:: 2**19].to_host(), np.fft.ifft(rows.astype("c16"))) < 1e-6
