"""Choosing among a kernel's variants. The simulator has no times, so there the tests give each candidate one."""

import ctypes
import gc
import itertools
import time

import numpy as np
import pytest

import cudrv
from cudrv.tuning.arguments import sizes_of
from cudrv.tuning.results import agree
from cudrv.tuning.search import Search
from cudrv.tuning.trials import Trials
from cudrv.tuning.tuner import Tuner
from support import in_threads, python

N = 64
SOURCE = """template <int EACH> __global__ void triple(float* x, int n) {
  static_assert(EACH != 3, "three will not do");
  for (int k = 0; k < EACH; k++) {
    int i = (blockIdx.x * blockDim.x + threadIdx.x) * EACH + k;
    x[i] *= EACH == 8 ? 2 : 3;
  }
}"""

pytestmark = pytest.mark.usefixtures("empty_cache")


def geometry(p):
    return {"grid": -(-N // (p["EACH"] * p["BLOCK"])), "block": p["BLOCK"]}


def tuned(x, each, block=(2, 4), launch=geometry, **options):
    return cudrv.tune(SOURCE, "triple<{EACH}>", x, N, space={"EACH": each, "BLOCK": block}, launch=launch, **options)


@pytest.fixture
def timed(monkeypatch):
    """Makes fewer threads faster. It gains an item for each candidate that is timed."""
    calls, times = [], Trials.times

    def by_threads(self, kernel, options, count):
        calls.append(times(self, kernel, options, count))
        return [options["grid"] * (options["block"] + 0.5)] * count

    monkeypatch.setattr(Trials, "times", by_threads)
    return calls


@pytest.fixture
def x():
    return cudrv.to_device(np.arange(N, dtype="f4"))


def test_the_fastest_right_candidate_wins_and_the_arrays_are_as_they_were(x, timed):
    best = tuned(x, [1, 2, 3, 4, 5, 8], [4, 2048])
    assert x.to_host().tolist() == list(range(N))
    assert best.choice == {"EACH": 4, "BLOCK": 4}
    problems = {(trial.choice["EACH"], trial.choice["BLOCK"]): trial.problem for trial in best.trials}
    assert [key for key, problem in problems.items() if not problem] == [(4, 4), (2, 4), (1, 4)]
    assert "three will not do" in problems[3, 4]
    assert "but the array has 64" in problems[5, 4]
    assert "differs" in problems[8, 4]
    assert "1024" in problems[1, 2048]
    assert str(best.trials).splitlines()[0].split() == ["EACH", "BLOCK", "time"]
    best(x, N)
    assert x.to_host().tolist() == list(range(0, 3 * N, 3))


def test_a_candidate_that_writes_too_little_is_found_though_the_output_is_right_already(timed):
    source = "__global__ void fill(int* out) { if (threadIdx.x < LIMIT) out[threadIdx.x] = 7; }"
    out = cudrv.full(8, 7, "i4")
    best = cudrv.tune(source, "fill", out, space={"LIMIT": [4, 8, 9]}, launch=lambda p: {"grid": 1, "block": 8})
    assert [trial.choice["LIMIT"] for trial in best.trials if trial.problem] == [4]
    assert out.to_host().tolist() == [7] * 8


def test_arrays_in_structs_and_views_are_put_back(timed):
    source = """struct Job { int* counts; };
    __global__ void count(Job job, int* other) { job.counts[0] += A > 0; *other -= 1; }"""
    whole = cudrv.to_device(np.arange(4, dtype="i4"))
    arguments = {"counts": whole[1:]}, whole[:3]
    best = cudrv.tune(source, "count", *arguments, space={"A": [1, 2]}, launch=lambda p: {"grid": 1, "block": 1})
    assert whole.to_host().tolist() == [0, 1, 2, 3]
    best(*arguments)
    assert whole.to_host().tolist() == [-1, 2, 2, 3]


@pytest.mark.parametrize("make", [cudrv.empty, cudrv.pinned_empty])
def test_a_halo_is_put_back_and_compared(make):
    cudrv.memcpy(whole := make(8, "f4"), np.ones(8, "f4"))
    source = "__global__ void k(float* x) { x[threadIdx.x + 2] += 1; }"
    space = {"B": [2, 4], "UNUSED": [0, 1, 2]}
    launch = lambda p: {"grid": 1, "block": 2 if p["UNUSED"] else p["B"]}  # noqa: E731
    best = cudrv.tune(source, "k", whole[:4], space=space, launch=launch)
    assert [trial.choice for trial in best.trials if trial.problem] == [{"B": 4, "UNUSED": 0}]
    cudrv.memcpy(found := np.empty(8, "f4"), whole)
    assert found.tolist() == [1] * 8


def test_a_halo_round_a_borrowed_part_is_put_back():
    whole, source = cudrv.zeros(8, "f4"), "__global__ void k(float* x) { x[threadIdx.x + 1] += 1; }"
    part = cudrv.from_pointer(whole.ptr, 4, "f4")
    cudrv.tune(source, "k", part, space={"UNUSED": [0, 1]}, launch=lambda p: {"grid": 1, "block": 4})
    assert not whole.to_host().any()


def test_candidates_that_launch_nothing_outvote_nobody(x):
    best = tuned(x, [1], [32, 128, 256], lambda p: {"grid": N // p["BLOCK"], "block": p["BLOCK"]})
    assert [trial.problem for trial in best.trials] == ["", "its grid is empty", "its grid is empty"]


def test_an_input_that_is_not_const_keeps_its_values_for_the_comparison(x):
    source = "__global__ void k(float* in, float* out) { out[threadIdx.x] = in[threadIdx.x] * (V ? 2 : 3); }"
    best = cudrv.tune(source, "k", x, x.copy(), space={"V": range(3)}, launch=lambda p: {"grid": 1, "block": N})
    assert [trial.choice for trial in best.trials if trial.problem] == [{"V": 0}]


def test_a_choice_that_zeros_could_not_check_is_not_remembered(x):
    with pytest.warns(RuntimeWarning, match="real values"):
        tuned(cudrv.zeros(N, "f4"), [1, 2, 8], [4])
    assert "differs" in tuned(x, [1, 2, 8], [4]).trials[-1].problem


def test_a_choice_for_two_arrays_is_not_taken_in_place(x):
    source = "__global__ void k(const float* a, float* b) { float t = a[0]; b[0] = a[1]; b[1] = V ? t : a[0]; }"
    for b, wrong in ((x.copy(), []), (x, [{"V": 0}])):
        best = cudrv.tune(source, "k", x, b, space={"V": range(3)}, launch=lambda p: {"grid": 1, "block": 1})
        assert [trial.choice for trial in best.trials if trial.problem] == wrong


def test_every_form_of_an_integer_counts():
    class Sizes(ctypes.Structure):
        _fields_ = (("n", ctypes.c_int),)

    record = lambda n: np.array((n,), [("n", "i4")])[()]  # noqa: E731
    for form in (
        ctypes.c_int,
        np.int8,
        cudrv.Scalar,
        Sizes,
        record,
        lambda n: np.array((n,), [("n", "i4")]),
        lambda n: {"n": np.array([n])},
        lambda n: bytes([n]),
    ):
        assert sizes_of([form(2)]) == sizes_of([form(2)]) != sizes_of([form(3)])


def test_a_bare_address_is_refused(x):
    with pytest.raises(TypeError, match="bare address"):
        tuned(ctypes.c_void_p(x.ptr), [1])


def test_the_arrays_that_a_candidate_names_are_not_taken_for_a_later_calls(x):
    best = tuned(ctypes.c_void_p(x.ptr), [1], [4], lambda p: geometry(p) | {"writes": [x]})
    other = cudrv.full(N, 1, "f4")
    with pytest.raises(cudrv.ArgumentError, match="Give those for this call too"):
        best(ctypes.c_void_p(other.ptr), N)
    best(ctypes.c_void_p(other.ptr), N, writes=[other], stream=cudrv.Stream())
    assert other.to_host().tolist() == [3] * N


def test_an_integer_that_a_graph_may_replace_needs_its_own_grid(x):
    best, n = tuned(x, [1], [4]), cudrv.Scalar(N)
    with pytest.raises(cudrv.ArgumentError, match="integer Scalar"), cudrv.capture(inputs=[n]):
        best(x, n)


def test_no_candidate_is_timed_while_another_compiles(x, monkeypatch):
    """A compilation holds the GIL for milliseconds, which would pass between a run's events and its launch."""
    compiling, seen, compile_one, times = set(), [], Tuner._compile, Trials.times

    def slowly(self, number):
        compiling.add(number)
        time.sleep(0.3 * number)
        try:
            return compile_one(self, number)
        finally:
            compiling.remove(number)

    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(Tuner, "_compile", slowly)
    monkeypatch.setattr(Trials, "times", lambda *args: seen.append(len(compiling)) or times(*args))
    tuned(x, [1, 2])
    assert len(seen) >= 4
    assert not any(seen)


def test_another_threads_capture_does_not_refuse_a_scalar(x):
    best, n, stream = tuned(x, [1], [4]), cudrv.Scalar(N), cudrv.Stream()
    best(x, n)
    with cudrv.capture():
        in_threads(1, lambda _: best(x, n, stream=stream))
    assert x.to_host().tolist() == [9 * each for each in range(N)]


def test_the_arrays_are_put_back_after_an_error(x, timed):
    def launch(p):
        if timed:
            raise KeyboardInterrupt
        return geometry(p)

    with pytest.raises(KeyboardInterrupt):
        tuned(x, [1, 2], launch=launch)
    assert x.to_host().tolist() == list(range(N))
    assert gc.isenabled()


@pytest.mark.parametrize(("each", "message"), [([3], "no candidate could run"), ([4, 8], "no result is shared")])
def test_no_choice_is_made_without_a_majority(x, each, message):
    with pytest.raises(ValueError, match=message):
        tuned(x, each)
    assert x.to_host().tolist() == list(range(N))


def test_the_choice_is_remembered_by_what_it_rests_on(x, timed):
    first = tuned(x, [1, 2])
    timed.clear()
    assert tuned(x.copy(), [1, 2]).trials == first.trials
    assert not timed
    for change in (
        lambda: tuned(cudrv.full(2 * N, 1, "f4"), [1, 2]),
        lambda: tuned(x, [1, 4]),
        lambda: tuned(x, [1, 2], defines={"OTHER": 1}),
        lambda: tuned(x, [1, 2], launch=lambda p: geometry(p) | {"shared": 8}),
    ):
        change()
        assert timed
        timed.clear()


def test_a_second_process_tunes_nothing(tmp_path):
    (tmp_path / "k.cu").write_text('#include "k.h"\n__global__ void k(int* x) { *x = VALUE + 0 * A; }')
    script = f"""import cudrv
from cudrv.tuning.trials import Trials
result = Trials.result
Trials.result = lambda *arguments: print("trial", end=" ") or result(*arguments)
x = cudrv.zeros(1, "i4")
cudrv.tune({str(tmp_path / "k.cu")!r}, "k", x, space=dict(A=[1, 2]), launch=lambda p: dict(threads=1))(x)
print(x.to_host()[0])"""
    for value, expected in [(5, "trial trial 5"), (5, "5"), (6, "trial trial 6")]:
        (tmp_path / "k.h").write_text(f"#define VALUE {value}")
        assert python("-c", script).stdout.strip() == expected


def test_a_huge_space_ends_with_its_budget(x):
    space = {"EACH": [1], "BLOCK": [4]} | {f"UNUSED{i}": range(10) for i in range(12)}
    best = cudrv.tune(SOURCE, "triple<{EACH}>", x, N, space=space, launch=geometry, seconds=0.05)
    assert 1 <= len(best.trials) < 1000


def test_other_sizes_need_their_own_grid(x):
    best, longer = tuned(x, [1], [4]), cudrv.full(2 * N, 1, "f4")
    with pytest.raises(cudrv.ArgumentError, match="was tuned for"):
        best(longer, 2 * N)
    with pytest.raises(cudrv.ArgumentError, match="was tuned for"):
        best(x, N, block=2)
    best(x, n=N)
    best(longer, 2 * N, threads=2 * N)
    assert longer.to_host().tolist() == [3] * 2 * N


def test_the_progress_bar(x, capsys):
    tuned(x, [1], progress=True)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"each": []}, ValueError, "has no values"),
        ({"each": "12"}, TypeError, "list of values"),
        ({"each": [1], "seconds": 0}, ValueError, "must be positive"),
        ({"each": [1], "defines": {"BLOCK": 1}}, ValueError, "in both"),
        ({"each": [1], "launch": lambda p: 3}, TypeError, "must return a dict"),
    ],
)
def test_bad_input(x, options, error, message):
    with pytest.raises(error, match=message):
        tuned(x, **options)


def test_a_search_gives_every_candidate_once():
    search = Search({"A": [1, 2, 3], "B": ["x", ""], "C": range(4)})
    found = [tuple(search.choice(number).values()) for number in iter(lambda: search.take(5), None)]
    assert sorted(found) == sorted(itertools.product([1, 2, 3], ["x", ""], range(4)))


def test_which_results_agree():
    floats = np.array([1000, 1e-3, np.nan, np.inf], "f4")
    assert agree(floats, floats + np.float32(0.01), None)
    assert not agree(floats, floats + np.float32(0.01), 1e-6)
    assert not agree(floats, np.nan_to_num(floats), None)
    assert not agree(np.float32([-3e38, 7]), np.float32([-3e38, 1]), None)
    assert not agree(np.array([complex(np.nan, 1)]), np.array([complex(np.nan, 2)]), None)
    assert not agree(np.array([10**9]), np.array([10**9 + 1]), 0.5)


@pytest.mark.hardware("the simulator gives no times")
def test_a_far_slower_candidate_loses():
    source = "__global__ void k(int* x) { for (int i = 0; i < NAPS; i++) __nanosleep(1000000); *x += 1; }"
    best = cudrv.tune(source, "k", cudrv.zeros(1, "i4"), space={"NAPS": [40, 0, 60]}, launch=lambda p: {"threads": 1})
    assert best.choice == {"NAPS": 0}


@pytest.mark.hardware("PyTorch's CUDA build does not run on the simulator")
def test_tensors_are_put_back():
    x = pytest.importorskip("torch").arange(float(N), device="cuda")
    tuned(x, [1, 2])(x, N)
    assert x.tolist() == list(range(0, 3 * N, 3))
