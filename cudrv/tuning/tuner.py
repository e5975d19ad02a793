"""The search of one `tune` call, and its memory on disk."""

import concurrent.futures as futures
import contextlib
import ctypes
import gc
import json
import os
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cudrv import settings
from cudrv.compiler import disk_cache, target, toolchain
from cudrv.compiler.request import CompileRequest
from cudrv.compiler.source.defines import as_cpp, define_lines
from cudrv.compiler.source.includes import gather
from cudrv.errors import ArgumentError, CompileError, DriverError
from cudrv.kernels.argument_types import type_of
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.module import Module
from cudrv.streams._selection import StreamCore
from cudrv.tuning.arguments import leaves_of, sharing_of, sizes_of
from cudrv.tuning.results import Groups
from cudrv.tuning.search import Choice, Search
from cudrv.tuning.trials import Trials
from cudrv.tuning.tuned import Trial, TrialList, Tuned

_FIELD = re.compile(r"\{(\w+)\}")
# With two, one candidate's analysis in Python overlaps the next one's time in NVRTC.
_BATCH_PER_WORKER = 2
_FIRST_RUNS, _FINAL_ROUNDS, _FINAL_RUNS = 2, 3, 3
# Of the candidates that come this close to the best, this many are timed again.
_CLOSE, _FINALISTS = 1.25, 6
_OUT_OF_RESOURCES = 701
_DIFFERS = "its result differs from most others'"


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Analysing kernels makes many small objects. Beside PyTorch, collections would take half of that work's time."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


class Tuner:
    def __init__(
        self,
        request: CompileRequest,
        name: str,
        args: Sequence[Any],
        search: Search,
        launch: Callable[[Choice], Mapping[str, Any]],
        stream: StreamCore,
    ) -> None:
        if unknown := [field for field in _FIELD.findall(name) if field not in search.space]:
            raise ValueError(f"the kernel's name has {{{unknown[0]}}}, which is not in space")
        self._request, self._name, self._args, self._search, self._launch = request, name, args, search, launch
        self._stream, self._trials = stream, Trials(args, stream)
        self._kernels: dict[int, Kernel] = {}
        self._seconds: dict[int, float] = {}
        self._problems: dict[int, str] = {}

    def _compile(self, number: int) -> Kernel:
        choice, fields = self._search.choice(number), _FIELD.findall(self._name)
        name = _FIELD.sub(lambda field: as_cpp(field[1], choice[field[1]]), self._name)
        macros = define_lines({key: value for key, value in choice.items() if key not in fields})
        request = self._request._replace(defines=self._request.defines + macros)
        with self._stream.context:
            try:
                # Naming the instance now saves a second compilation, but needs all its template arguments.
                module = Module(request._replace(instances=(name,) * ("<" in name)), None)
            except CompileError:
                module = Module(request, None)
            return module.kernel(name).resolve(*self._args)

    def _options(self, number: int) -> dict[str, Any]:
        options = self._launch(self._search.choice(number))
        if not isinstance(options, Mapping) or "stream" in options:
            raise TypeError(f"launch must return a dict of launch options other than stream, got {options!r}")
        if "writes" not in options and any(isinstance(each, ctypes.c_void_p) for each in leaves_of(self._args)):
            raise TypeError("tune cannot put back memory behind a bare address. Have launch name its array in writes=.")
        return dict(options)

    def run(self, seconds: float, tolerance: float | None, progress: bool | None) -> Tuned:
        entry = self._cache_entry(tolerance)
        if not self._recall(entry, seconds):
            groups = Groups(tolerance)
            try:
                self._explore(groups, time.monotonic() + seconds, progress)
                self._settle(groups.majority())
            finally:
                self._trials.restore()
            if self._trials.shows_nothing:
                cause = "it changes nothing in these arrays, so no candidate was checked, and the choice is not saved"
                warnings.warn(f"{self._name}: {cause}. Tune it on real values.", RuntimeWarning, stacklevel=3)
            elif entry:
                rows = [(each, self._seconds.get(each), self._problems.get(each, "")) for each in self._ranked()]
                disk_cache.write(entry, json.dumps([seconds, self._all_options(), rows]).encode())
        best = self._ranked()[0]
        # A new module, whose variables no trial has changed.
        return Tuned(self._compile(best), self._options(best), self._table(), sizes_of(self._args))

    def _explore(self, groups: Groups, deadline: float, progress: bool | None) -> None:
        from tqdm import tqdm

        workers, hides = len(os.sched_getaffinity(0)), None if progress is None else not progress
        pool = futures.ThreadPoolExecutor(workers, "cudrv tuning")
        try:
            with tqdm(desc=f"tuning {self._name}", total=self._search.size, unit=" candidates", disable=hides) as bar:
                while batch := self._next_batch(groups, _BATCH_PER_WORKER * workers):
                    with _collector_paused():
                        for number, compiled in self._compile_all(pool, batch, deadline):
                            self._try(number, compiled, groups)
                            bar.update()
                        self._time(batch)
                    if time.monotonic() >= deadline:
                        return
        finally:
            # A compilation that ran on would hold the arrays and their saved copies.
            pool.shutdown(cancel_futures=True)

    def _next_batch(self, groups: Groups, count: int) -> list[int]:
        best = min(groups.majority(), key=self._seconds.__getitem__, default=None)
        return [number for _ in range(count) if (number := self._search.take(best)) is not None]

    def _compile_all(
        self, pool: futures.Executor, batch: list[int], deadline: float
    ) -> Iterator[tuple[int, futures.Future[Kernel]]]:
        """Yield each candidate as it is done. Those that have not begun by the deadline are left out."""
        compiling = {pool.submit(self._compile, number): number for number in batch}
        for done in futures.as_completed(compiling):
            if time.monotonic() >= deadline:
                for each in compiling:
                    each.cancel()
            if not done.cancelled():
                yield compiling[done], done

    def _time(self, batch: list[int]) -> None:
        """No thread may be compiling: it would keep the GIL for milliseconds, and a run's time would include them."""
        for number in batch:
            if kernel := self._kernels.get(number):
                self._seconds[number] = min(self._trials.times(kernel, self._options(number), _FIRST_RUNS))

    def _try(self, number: int, compiled: futures.Future[Kernel], groups: Groups) -> None:
        options = self._options(number)
        # A launch lets that pass, and several such candidates would outvote the right ones.
        if any(0 in np.ravel(options.get(name, 1)) for name in ("grid", "threads")):
            self._problems[number] = "its grid is empty"
            return
        try:
            kernel = compiled.result()
            result = self._trials.result(kernel, options)
        except (ArgumentError, CompileError, ValueError, DriverError) as error:
            if isinstance(error, DriverError) and error.code != _OUT_OF_RESOURCES:
                error.add_note(f"The candidate was {self._search.choice(number)}.")
                raise
            lines = str(error).splitlines()
            self._problems[number] = next((line for line in lines if re.search(r"\berror\b", line)), lines[0])
            return
        self._kernels[number] = kernel
        groups.add(number, result)

    def _settle(self, agreeing: list[int]) -> None:
        """Time the leaders again, in turns, now that nothing else is running."""
        if not agreeing:
            cause = "no result is shared by more candidates than any other; if that is rounding, raise tolerance="
            raise ValueError(f"{self._name}: {cause if self._seconds else 'no candidate could run'}\n{self._table()}")
        self._problems |= dict.fromkeys(self._seconds.keys() - agreeing, _DIFFERS)
        leaders = self._ranked()[: min(_FINALISTS, len(agreeing))]
        times: dict[int, list[float]] = {
            each: [] for each in leaders if self._seconds[each] <= _CLOSE * self._seconds[leaders[0]]
        }
        for number in list(times) * _FINAL_ROUNDS * (len(times) > 1):
            times[number] += self._trials.times(self._kernels[number], self._options(number), _FINAL_RUNS)
        self._seconds |= {number: statistics.median(each) for number, each in times.items() if each}

    def _ranked(self) -> list[int]:
        tried = self._seconds.keys() | self._problems.keys()
        return sorted(tried, key=lambda each: (each in self._problems, self._seconds.get(each, float("inf")), each))

    def _table(self) -> TrialList:
        return TrialList(
            Trial(self._search.choice(each), self._seconds.get(each), self._problems.get(each, ""))
            for each in self._ranked()
        )

    def _all_options(self) -> str:
        """Describe what `launch` gives for the candidates so far, since a function cannot be hashed."""
        options = [self._options(number) for number in self._ranked()]
        return repr([{name: sizes_of(value) for name, value in each.items()} for each in options])

    def _cache_entry(self, tolerance: float | None) -> str | None:
        """Return None for a source whose headers cannot all be known."""
        compiler, device = toolchain.expected(), self._stream.context.device
        gathered = gather(self._request, compiler.header_folders)
        types = [str(type_of(value)) for value in self._args]
        call = repr((self._name, self._search.space, types, sizes_of(self._args), sharing_of(self._args), tolerance))
        card = device.name, target.for_capability(*device.compute_capability)
        name = disk_cache.digest(
            "tuned", compiler.identity, *card, gathered.request.pack_files(), call, str(settings.configure().debug)
        )
        return name + disk_cache.PROBE_RESULT if gathered.cacheable else None

    def _recall(self, entry: str | None, seconds: float) -> bool:
        if not (stored := entry and disk_cache.read(entry)):
            return False
        budget, options, rows = json.loads(stored)
        self._seconds = {number: time for number, time, _ in rows if time is not None}
        self._problems = {number: problem for number, _, problem in rows if problem}
        if options == self._all_options() and (len(rows) == self._search.size or budget >= seconds):
            return True
        self._seconds, self._problems = {}, {}
        return False
