"""Refusals against the simulator, which runs each launch on an allocation of exactly the array's size."""

import collections
import ctypes
import random

import pytest

import cudrv
import random_kernels
from cudrv import sim
from cudrv.bindings import driver
from cudrv.bindings._driver_table import CurrentContext
from support import slow

pytestmark = pytest.mark.simulator("the launches really overrun")


def faults_of(kernel, array, data, launch, shared):
    """Launch through the driver, past all of cudrv's checks, and return whether the simulator found an overrun."""
    values = [ctypes.c_int64(value) for value in (array, data.ptr, *launch.numbers)]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    geometry = [*(*launch.grid, 1, 1)[:3], *(*launch.block, 1, 1)[:3]]
    driver.call("cuLaunchKernel", kernel.handle, *geometry, shared, 0, ctypes.addressof(pointers), 0)
    reports = sim.take_reports()
    sim.clear_faults()
    driver.call("cuCtxSynchronize")
    assert all("out of bounds" in each or "outside every" in each for each in reports), reports
    return bool(reports)


def outcomes(forms, seed, launches, options=()):
    """Yield each kernel and launch, whether it overruns, and its refusal or None."""
    rng = random.Random(seed)
    kernels = [random_kernels.kernel(rng, form, f"k{at}") for at, form in enumerate(forms)]
    # With line information a refusal needs no second compilation.
    module = cudrv.compile(random_kernels.source_of(kernels), options=["-lineinfo", *options])
    data = cudrv.zeros(8, "i4")
    for drawn in kernels:
        kernel = module.kernel(drawn.name)
        for launch in (random_kernels.launch(rng, drawn) for _ in range(launches)):
            shared = launch.nbytes * drawn.is_shared
            with CurrentContext(cudrv.context()._raw):
                cudrv.context().synchronize()
                exact = driver.query("cuMemAlloc", launch.nbytes)
                overruns = faults_of(kernel, exact, data, launch, shared)
                driver.call("cuMemFree", exact)
            array, refusal = cudrv.zeros(launch.nbytes, "u1"), None
            try:
                kernel(array, data, *launch.numbers, grid=launch.grid, block=launch.block, shared=shared)
            except cudrv.ArgumentError as error:
                refusal = str(error)
            sim.take_reports()
            sim.clear_faults()
            yield drawn, launch, overruns, refusal


def count(forms, seeds, launches, options=()):
    found = collections.Counter()
    for seed in seeds:
        for drawn, launch, overruns, refusal in outcomes(forms, seed, launches, options):
            assert overruns or not refusal, f"{refusal}\n{drawn.source}\n{launch}"
            found.update(launches=1, overruns=overruns, refused=bool(refusal))
    return found


@pytest.mark.parametrize("seeds", [range(2), slow(range(2, 30))])
def test_overruns_in_the_covered_forms_are_refused_and_nothing_else_is(seeds):
    found = count(random_kernels.COVERED, seeds, 6)
    assert 0.3 * found["launches"] < found["overruns"] < 0.8 * found["launches"]
    assert found["refused"] >= 0.95 * found["overruns"], found


@pytest.mark.parametrize("seeds", [range(1), slow(range(1, 30))])
def test_data_and_wrap_around_draw_no_false_refusal(seeds):
    found = count(random_kernels.HARD, seeds, 8)
    assert 0 < found["refused"] <= found["overruns"] < 0.7 * found["launches"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [["-G"], ["--use_fast_math", "-arch=compute_75"]])
def test_other_code_generation_draws_no_false_refusal(options):
    assert count(random_kernels.COVERED + random_kernels.HARD, range(3), 6, options)["refused"]
