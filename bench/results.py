"""What a benchmark has measured. It goes into the run's JSON as the benchmark's `extra_info`."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any


def duration(seconds: float) -> str:
    scale, unit = next(pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if seconds >= pair[0] or pair[0] < 1e-3)
    value = seconds / scale
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


@dataclasses.dataclass(frozen=True)
class Race:
    """Times of one call. The contender "cudrv" is judged, and others that start so are its variants."""

    title: str
    seconds: Mapping[str, float]
    # For each contender, the most that cudrv's time may be as a multiple of its own.
    targets: Mapping[str, float]
    # The contender that shows what the hardware or the bare library allows.
    limit: str | None = None

    def ratio(self, name: str) -> float:
        return self.seconds["cudrv"] / self.seconds[name]

    @property
    def met(self) -> bool | None:
        """None where there is no target, or one could not be judged and none was missed."""
        judged = [self.ratio(name) <= most for name, most in self.targets.items() if name in self.seconds]
        return False if not all(judged) else True if judged and len(judged) == len(self.targets) else None

    def lines(self) -> Iterator[str]:
        yield self.title
        for name, seconds in self.seconds.items():
            ratio = self.ratio(name)
            line = f"  {name:<38}{seconds * 1e6:10.3f} us"
            if not name.startswith("cudrv"):
                line += f"   cudrv takes {ratio:5.3f}x its time ({1 / ratio:5.2f}x its speed)"
            if name in self.targets:
                line += f"   target {self.targets[name]:5.3f}x: {'met' if ratio <= self.targets[name] else 'MISSED'}"
            yield line
        yield from (f"  {name:<38}not available here" for name in self.targets if name not in self.seconds)


@dataclasses.dataclass(frozen=True)
class Figures:
    """Amounts other than times, and whether they meet their target."""

    title: str
    amounts: Mapping[str, str]
    target: str
    met: bool | None
    limit: str | None = None

    def lines(self) -> Iterator[str]:
        yield self.title
        yield from (f"  {name:<38}{amount}" for name, amount in self.amounts.items())
        verdict = "no peer is installed" if self.met is None else "met" if self.met else "MISSED"
        if self.target:
            yield f"  target, {self.target}: {verdict}"


Result = Race | Figures


def from_json(info: Mapping[str, Any]) -> Result:
    return Race(**info) if "seconds" in info else Figures(**info)
