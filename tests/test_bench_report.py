"""bench/report.py, on a made-up run."""

import dataclasses
import json

import pytest

import report
from results import Figures, Race

LAUNCH = Race("launch", {"cudrv": 4e-6, "C": 3.2e-6, "CuPy": 8e-6}, {"C": 1.1, "CuPy": 1 / 1.5}, "C")
UPLOAD = Race("upload", {"cudrv": 0.02, "cudrv, on cupy": 1, "torch": 0.12, "cupy": 0.11}, {"torch": 0.2, "cupy": 0.2})
GRAPH = Race("graph", {"cudrv": 1e-4, "launches": 4e-4}, {"launches": 1 / 3})
NO_PEER = Race("search", {"cudrv": 12.0}, {"mfaktc": 1})
PEAK = Figures("peak", {"cudrv": "2 GiB", "torch": "3 GiB", "live": "1 GiB"}, "below torch", True, "live")
GRID = [
    Race(f"{name}2 of 8 x 8", {"cudrv": seconds, "torch": 1, "cupy": 2}, {"torch": 1.03, "cupy": 1.03})
    for name, seconds in [("fft", 0.5), ("ifft", 1.02), ("rfft", 1.04), ("irfft", 1)]
]


@pytest.fixture
def write(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"before\n{report.BEGIN}old\n{report.END}after\n")

    def write(files):
        chosen = {"launch": LAUNCH, "copies": UPLOAD, "frameworks": GRAPH, "trace": PEAK}
        entries = [(f"bench/test_{file}.py::test_it", chosen.get(file, NO_PEER)) for file in files]
        entries += [(f"bench/test_transforms.py::test_defaults[{race.title}]", race) for race in GRID]
        run = {
            "machine_info": {"cudrv": {"gpu": "NVIDIA X1", "versions": ["NVRTC 13.0", "Python 3.12"]}},
            "benchmarks": [{"fullname": name, "extra_info": dataclasses.asdict(result)} for name, result in entries],
        }
        (tmp_path / "run.json").write_text(json.dumps(run))
        report.write(tmp_path / "run.json", page)
        return page.read_text(), page.with_suffix(".svg").read_text()

    return write


FILES = [file for files in report.PARTS.values() for file in files]


def test_each_figure_stands_beside_its_peer_and_limit_and_misses_are_shown(write):
    text, chart = write(FILES)
    assert {
        "Measured on an NVIDIA X1: NVRTC 13.0, Python 3.12.",
        "Benchmarks that meet their targets: 6. Missed: 2.",
        "| launch | 4.00 µs | CuPy: 8.00 µs, 2.00x | C: 3.20 µs, 1.250x | "
        "1.10x the limit<br>1.5x the peer | **missed** |",
        "| upload | 20.0 ms<br>on cupy: 1.00 s | torch: 120 ms, 6.00x<br>cupy: 110 ms, 5.50x |  | 5x the peers | met |",
        "| graph | 100 µs | launches: 400 µs, 4.00x |  | 3x the peer | met |",
        "| search | 12.0 s |  |  | 1x mfaktc | not judged |",
        "| peak | 2 GiB | torch: 3 GiB | live: 1 GiB | below torch | met |",
        "| 8 x 8, 2D | 0.500 | 1.020 | **1.040, missed** | 1.000 |",
    } <= set(text.splitlines())
    assert (text.startswith("before\n"), "old" in text, text.endswith("after\n")) == (True, False, True)
    assert ("2.00x CuPy, but another target is missed" in chart, "5.50x cupy" in chart) == (True, True)
    assert write(FILES) == (text, chart)


@pytest.mark.parametrize(("files", "cause"), [(FILES[1:], "nothing of test_launch"), ([*FILES, "new"], "test_new.py")])
def test_run_that_does_not_match_the_table_changes_nothing(write, tmp_path, files, cause):
    with pytest.raises(SystemExit, match=cause):
        write(files)
    assert "old" in (tmp_path / "page.md").read_text()


def test_every_benchmark_file_has_its_part():
    assert sorted(FILES) == sorted(path.stem[5:] for path in report.PAGE.parent.parent.glob("bench/test_*.py"))
