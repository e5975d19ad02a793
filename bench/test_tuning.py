"""`tune` on a tiled matrix product, beside compiling and timing each candidate in turn."""

import itertools
import statistics
import time
from pathlib import Path

import numpy as np

import cudrv
from results import duration

SOURCE = Path(__file__).with_name("sgemm.cu").read_text()
N = 2048
SPACE = {"BM": [16, 32, 64, 128], "BK": [4, 8, 16, 32], "TM": [4, 8]}
RUNS = 9


def launch(choice):
    return {"grid": (N // choice["BM"],) * 2, "block": (choice["BM"] // choice["TM"]) ** 2}


def seconds_of(choice, source, arguments):
    name = "sgemm<{BM}, {BK}, {TM}>".format(**choice)
    kernel, times = cudrv.compile(source, instances=[name]).kernel(name), []
    stream = cudrv.Stream()
    for _ in range(1 + RUNS):
        start = stream.record(timing=True)
        kernel(*arguments, **launch(choice), stream=stream)
        times.append(stream.record(timing=True).elapsed_ms(start) / 1000)
    return statistics.median(times[1:])


def test_matrix_product(report, tmp_path):
    a, b = np.random.default_rng(0).standard_normal((2, N, N), "f4")
    arguments = cudrv.to_device(a), cudrv.to_device(b), cudrv.zeros((N, N), "f4"), N
    choices = [dict(zip(SPACE, values, strict=True)) for values in itertools.product(*SPACE.values())]

    def measure():
        # Each side has a source of its own, so that neither finds the other's kernels in the cache.
        cudrv.configure(cache_dir=tmp_path)
        try:
            began = time.perf_counter()
            times = [seconds_of(choice, f"{SOURCE}// in turn", arguments) for choice in choices]
            in_turn, began = time.perf_counter() - began, time.perf_counter()
            best = cudrv.tune(SOURCE, "sgemm<{BM}, {BK}, {TM}>", *arguments, space=SPACE, launch=launch)
            tuning = time.perf_counter() - began
        finally:
            cudrv.configure(cache_dir=None)
        best(*arguments)
        np.testing.assert_allclose(arguments[2][:8].to_host(), a[:8] @ b, atol=1e-2)
        chosen = times[choices.index(best.choice)]
        amounts = {
            "cudrv": f"{duration(tuning)}, and chose {duration(chosen)}",
            "one by one": f"{duration(in_turn)}, and the best is {duration(min(times))}",
        }
        return amounts, chosen <= 1.03 * min(times) and tuning <= in_turn / 3

    title = f"tuning a {N} x {N} matrix product over {len(choices)} candidates"
    report(title, "within 3% of the best, in a third of the time", measure, limit="one by one")
