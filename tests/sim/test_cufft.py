"""cuFFT's C interface: its results, its layouts and its traps."""

import ctypes

import numpy as np
import pytest

import cudrv.sim
from sim import cufft
from sim.cufft import INVERSE, Plan
from sim.raw import call, primary_context, status_of

strict = pytest.mark.simulator("real cuFFT leaves the outcome undefined")


def noise(shape, dtype):
    real, imaginary = np.random.default_rng(6).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def transform(cuda, plan, data, shape, dtype, direction=cufft.FORWARD):
    out = cuda.upload(np.zeros(shape, dtype))
    assert plan.execute(cuda.upload(data), out, direction) == 0
    return cuda.download(out, shape, dtype)


def assert_close(actual, expected):
    assert np.linalg.norm(actual - expected) < 100 * np.finfo(actual.dtype).eps * np.linalg.norm(expected)


def test_transform_is_the_unscaled_sum_of_the_definition(cuda):
    x, plan = noise((12,), "c16"), Plan(cuda, [12], "c16", "c16")
    matrix = np.exp(-2j * np.pi * np.outer(range(12), range(12)) / 12)
    assert_close(transform(cuda, plan, x, (12,), "c16"), matrix @ x)
    assert_close(transform(cuda, plan, x, (12,), "c16", INVERSE), matrix.conj() @ x)


@pytest.mark.parametrize(("real", "complex_"), [("f4", "c8"), ("f8", "c16")])
@pytest.mark.parametrize("lengths", [(64,), (15,), (6, 10), (4, 3, 7)])
def test_batches_of_real_transforms_go_there_and_back(cuda, lengths, real, complex_):
    x = noise((3, *lengths), real)
    expected = np.array([np.fft.rfftn(row.astype("f8")) for row in x])
    spectrum = transform(cuda, Plan(cuda, lengths, real, complex_, batch=3), x, expected.shape, complex_)
    assert_close(spectrum, expected)
    back = transform(cuda, Plan(cuda, lengths, complex_, real, batch=3), spectrum, x.shape, real, INVERSE)
    assert_close(back, x * np.prod(lengths))


def test_strided_layout_touches_only_its_own_elements(cuda):
    x = noise((16, 5), "c8")
    plan = Plan(cuda, [16], "c8", "c8", batch=5, layouts=(([16], 5, 1), ([16], 2, 40)))
    expected = np.zeros((5, 40), "c16")
    expected[:, :32:2] = np.fft.fft(x, axis=0).T
    assert_close(transform(cuda, plan, x, (5, 40), "c8"), expected)


def test_real_transform_in_place_takes_padded_rows(cuda):
    padded = noise((3, 18), "f4")
    data = cuda.upload(padded)
    assert Plan(cuda, [16], "f4", "c8", batch=3).execute(data, data) == 0
    assert_close(cuda.download(data, (3, 9), "c8"), np.fft.rfft(padded[:, :16]))


def test_typed_plan_allocates_its_own_work_area(cuda):
    library, handle, work_bytes, d2z = cufft.library(), ctypes.c_int(), ctypes.c_size_t(), 0x6A
    one, length = ctypes.c_longlong(1), ctypes.byref(ctypes.c_longlong(131))
    assert library.cufftCreate(ctypes.byref(handle)) == 0
    cuda.callback(library.cufftDestroy, handle)
    layouts = (None, one, one) * 2
    assert library.cufftMakePlanMany64(handle, 1, length, *layouts, d2z, one, ctypes.byref(work_bytes)) == 0
    x, out = noise((131,), "f8"), cuda.empty(66 * 16)
    assert library.cufftExecD2Z(handle, ctypes.c_void_p(cuda.upload(x)), ctypes.c_void_p(out)) == 0
    assert_close(cuda.download(out, 66, "c16"), np.fft.rfft(x))


def test_real_pointer_must_be_aligned_to_a_complex_element(cuda):
    assert Plan(cuda, [16], "f4", "c8").execute(cuda.empty(80) + 4, cuda.empty(80)) == cufft.INVALID_VALUE


@strict
def test_complex_to_real_destroys_its_input(cuda):
    spectrum = cuda.upload(np.ones(9, "c8"))
    assert Plan(cuda, [16], "c8", "f4").execute(spectrum, cuda.empty(64), INVERSE) == 0
    assert np.isnan(cuda.download(spectrum, 9, "c8")).all()


@strict
@pytest.mark.parametrize("index", [0, 8])
def test_imaginary_part_of_a_real_bin_is_not_dropped(cuda, index):
    spectrum = np.ones(9, "c8")
    spectrum[index] += 1j
    result = transform(cuda, Plan(cuda, [16], "c8", "f4"), spectrum, (16,), "f4", INVERSE)
    assert np.abs(result - 16 * np.fft.irfft(spectrum)).max() > 0.1


@strict
def test_number_of_a_destroyed_plan_is_given_out_again(cuda):
    first = Plan(cuda, [8], "c8", "c8")
    number = first.handle
    first.destroy()
    assert cufft.library().cufftDestroy(number) == cufft.INVALID_PLAN
    assert Plan(cuda, [8], "c8", "c8").handle == number >= 1


@strict
def test_plan_fails_in_another_context(cuda):
    plan, data = Plan(cuda, [8], "c8", "c8"), cuda.empty(64)
    call("cuCtxPushCurrent", primary_context(1))
    status = plan.execute(data, data)
    call("cuCtxPopCurrent")
    assert status == cufft.EXEC_FAILED


@strict
def test_plan_that_needs_a_work_area_does_not_run_without(cuda):
    plan, data = Plan(cuda, [100], "c8", "c8", work_area=False), cuda.empty(800)
    assert plan.work_bytes > 0
    assert plan.execute(data, data) == cufft.NO_WORKSPACE


@strict
def test_work_area_shared_by_two_streams_is_a_race(cuda):
    plan = Plan(cuda, [100], "c8", "c8")
    call("cuStreamSynchronize", 0)
    for data in (cuda.empty(800), cuda.empty(800)):
        assert plan.execute(data, data, stream=cuda.stream()) == 0
    (report,) = cudrv.sim.take_reports()
    assert f"{plan.work_bytes}-byte" in report


@strict
@pytest.mark.parametrize("waited", [False, True])
def test_new_plan_races_with_its_upload_until_the_legacy_stream_is_waited_for(cuda, waited):
    data, stream, plan = cuda.empty(64), cuda.stream(), Plan(cuda, [8], "c8", "c8")
    if waited:
        call("cuStreamSynchronize", 0)
    assert plan.execute(data, data, stream=stream) == 0
    call("cuStreamSynchronize", stream)
    assert ["making the plan" in report for report in cudrv.sim.take_reports()] == ([] if waited else [True])


@strict
def test_destroying_a_plan_in_flight_is_reported(cuda):
    plan, data = Plan(cuda, [8], "c8", "c8"), cuda.empty(64)
    assert plan.execute(data, data) == 0
    plan.destroy()
    (report,) = cudrv.sim.take_reports()
    assert "cufftDestroy" in report


def test_complex_to_real_has_no_forward_direction(cuda):
    assert Plan(cuda, [16], "c8", "f4").execute(cuda.empty(72), cuda.empty(64)) == cufft.INVALID_VALUE


@strict
def test_output_that_is_too_short_is_a_fault(cuda):
    assert Plan(cuda, [16], "f4", "c8").execute(cuda.empty(64), cuda.empty(64)) == 0
    assert status_of("cuCtxSynchronize") == "ILLEGAL_ADDRESS"
    (report,) = cudrv.sim.take_reports()
    assert "writes 72 bytes" in report


@strict
def test_overlapping_input_and_output_are_reported(cuda):
    data = cuda.empty(256)
    assert Plan(cuda, [16], "c8", "c8").execute(data, data + 64) == 0
    (report,) = cudrv.sim.take_reports()
    assert "overlap" in report


@pytest.mark.simulator("real cuFFT has this function")
def test_function_that_is_not_modelled_is_refused_by_name(capfd):
    assert cufft.library().cufftXtSetGPUs(1, 0, None) == cufft.NOT_SUPPORTED
    assert "cufftXtSetGPUs" in capfd.readouterr().err
