"""Put one run's figures into docs/performance.md, and draw its chart: python bench/report.py RUN.json"""

import argparse
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from results import Race, Result, duration, from_json

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
BEGIN, END = "<!-- From here to the next such line, bench/report.py writes. -->\n", "<!-- End of its part. -->\n"
# The table's parts, and the benchmark files of each.
PARTS = {
    "Calls": ["launch", "bounds", "arguments", "frameworks", "resources", "waits", "import"],
    "Native hosts": ["native"],
    "Compiling and tuning": ["compile", "tuning"],
    "Copies": ["copies"],
    "Allocation": ["trace"],
    "FFT": ["fft", "one_pass", "transforms", "plan_memory"],
    "Prime fields": ["field"],
    "Mersenne numbers": ["mersenne"],
}
# Its many cases have a grid of their own.
GRID = "test_defaults"
PEER = re.compile(r"torch|cupy|triton|tvm-ffi|cufftdx|cuda\.core|numpy|sppark|mfaktc|BabyBear", re.IGNORECASE)
VERDICTS = {True: "met", False: "**missed**", None: ""}


def row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def race_cells(race: Race) -> tuple[list[str], list[str], list[str], str]:
    def time(name: str) -> str:
        return duration(race.seconds[name])

    ours = [time("cudrv"), *(f"{name[7:]}: {time(name)}" for name in race.seconds if name.startswith("cudrv, "))]
    others = [name for name in race.seconds if not name.startswith("cudrv") and name != race.limit]
    shown = [name for name in others if PEER.search(name) or name in race.targets]
    peers = [f"{name}: {time(name)}, {1 / race.ratio(name):.2f}x" for name in shown]
    limit = [f"{name}: {time(name)}, {race.ratio(name):.3f}x" for name in race.seconds if name == race.limit]
    wanted = [f"{most:.2f}x the limit" for name, most in race.targets.items() if name == race.limit]
    speeds = {name: f"{1 / most:.3g}x" for name, most in race.targets.items() if name != race.limit}
    if len(set(speeds.values())) == 1 and len(speeds) == len(peers):
        wanted.append(f"{next(iter(speeds.values()))} the peer" + "s" * (len(peers) > 1))
    else:
        wanted += [f"{speed} {name.partition(',')[0]}" for name, speed in speeds.items()]
    return ours, peers, limit, "<br>".join(wanted)


def result_row(result: Result) -> str:
    if isinstance(result, Race):
        ours, peers, limit, target = race_cells(result)
    else:
        ours, peers, limit, target = [], [], [], result.target
        for name, amount in result.amounts.items():
            cell = limit if name == result.limit else peers if PEER.search(name) else ours
            cell.append(amount if name == "cudrv" else f"{name.removeprefix('cudrv, ')}: {amount}")
    verdict = "not judged" if target and result.met is None else VERDICTS[result.met]
    return row(result.title, *map("<br>".join, (ours, peers, limit)), target, verdict)


def grid_lines(races: list[Race]) -> Iterator[str]:
    cells: dict[str, list[str]] = {}
    for race in races:
        name, signal = race.title.split(" of ")
        cell = f"{max(map(race.ratio, race.targets)):.3f}" if race.targets else "no peer"
        rank = {"2": ", 2D", "n": ", 3D"}.get(name[-1], "")
        cells.setdefault(signal + rank, []).append(f"**{cell}, missed**" if race.met is False else cell)
    yield f"The {len(races)} transforms at their defaults, in single precision and until done. A cell is cudrv's time"
    yield "as a multiple of the faster of PyTorch and CuPy, and the target is 1.03.\n"
    yield row("signal", "`fft`", "`ifft`", "`rfft`", "`irfft`")
    yield row(*["---"] * 5)
    yield from (row(signal, *each) for signal, each in cells.items())


def draw(results: Iterable[Result], title: str, path: Path) -> None:
    """A bar for each race in which a peer sets a target."""
    bars = []
    for race in results:
        if isinstance(race, Race):
            peers = [name for name in race.targets if name in race.seconds and PEER.search(name) and name != "BabyBear"]
            if peers:
                bars.append((race, min(peers, key=race.seconds.__getitem__)))
    figure = Figure(figsize=(10, 1.3 + 0.24 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for place, (race, peer) in enumerate(bars):
        speed, wanted, missed = 1 / race.ratio(peer), 1 / race.targets[peer], race.met is False
        axes.barh(place, speed - 1, left=1, color="#c4453c" if missed else "#3c78b4")
        axes.plot(wanted, place, "k|", markersize=11)
        verdict = "" if not missed else ", missed" if speed < wanted else ", but another target is missed"
        label = f"  {speed:.2f}x {PEER.findall(peer)[0]}{verdict}"
        axes.text(max(speed, wanted), place, label, va="center", fontsize=8)
    axes.set_yticks(range(len(bars)), [race.title for race, _ in bars], fontsize=8)
    axes.set(xscale="log", xlim=(0.8, 24), ylim=(len(bars) - 0.4, -0.6), title=title)
    axes.set_xlabel("cudrv's speed over the fastest peer's; a tick marks the target")
    axes.set_xticks([1, 2, 5, 10, 20], ["1x", "2x", "5x", "10x", "20x"])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    # The same run then gives the same file.
    with matplotlib.rc_context({"svg.hashsalt": "cudrv", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def write(run_file: Path, page: Path) -> None:
    run = json.loads(run_file.read_text())
    machine, tables, grid = run["machine_info"]["cudrv"], {}, []
    for benchmark in run["benchmarks"]:
        file, test = re.search(r"test_(\w+)\.py::(\w+)", benchmark["fullname"]).groups()
        (grid if test == GRID else tables.setdefault(file, [])).append(from_json(benchmark["extra_info"]))
    if lacking := [file for files in PARTS.values() for file in files if file not in tables]:
        raise SystemExit(f"{run_file} is not a whole run: it has nothing of test_{lacking[0]}.py")
    parts = {part: [result for file in files for result in tables.pop(file)] for part, files in PARTS.items()}
    if tables:
        raise SystemExit(f"test_{next(iter(tables))}.py has no part of the table; add it to PARTS")
    results = [result for each in parts.values() for result in each]
    verdicts = [result.met for result in (*results, *grid)]
    chart = page.with_suffix(".svg")
    lines = [
        f"Measured on an {machine['gpu']}: {', '.join(machine['versions'])}.",
        f"Benchmarks that meet their targets: {verdicts.count(True)}. Missed: {verdicts.count(False)}.\n",
        f"![cudrv's speed over the fastest peer's]({chart.name})\n",
        row("work", "cudrv", "peers: time, and cudrv's speed", "limit: time, and cudrv's time", "target", ""),
        row(*["---"] * 6),
    ]
    for part, each in parts.items():
        lines += [row(f"**{part}**", *[""] * 5), *map(result_row, each)]
    before, rest = page.read_text().split(BEGIN)
    draw(results, machine["gpu"], chart)
    page.write_text(before + BEGIN + "\n".join(["", *lines, "", *grid_lines(grid), "", ""]) + rest[rest.index(END) :])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="what `pytest bench --benchmark-json` wrote")
    parser.add_argument("--page", type=Path, default=PAGE)
    arguments = parser.parse_args()
    write(arguments.run, arguments.page)
