"""Random programs over several streams have no race, and give the result of running their steps one by one."""

import contextlib
import random

import numpy as np
import pytest

import cudrv
import guests
from cudrv import sim
from support import without_waits

N = 64
SLOTS = 5
STEPS = 90
PAUSE_MS = 3
VARIABLE = f"""__device__ unsigned values[{N}];
__global__ void store(const unsigned* source) {{ values[threadIdx.x] = source[threadIdx.x]; }}
__global__ void load(unsigned* target) {{ target[threadIdx.x] = values[threadIdx.x]; }}"""


class Program:
    """Runs each step on the device and on a NumPy model."""

    def __init__(self, common, raw, seed):
        self.mix, self.spin = common.kernel("mix"), common.kernel("spin")
        self.random = random.Random(seed)
        self.streams = [None, *(cudrv.Stream() for _ in range(3))]
        self.model = [np.full(N, slot, "u4") for slot in range(SLOTS)]
        self.arrays = [cudrv.to_device(values) for values in self.model]
        self.pinned, self.pinned_model = cudrv.pinned_empty(N, "u4"), np.zeros(N, "u4")
        self.pinned[:] = 0
        self.mirror, self.mirror_model = cudrv.Mirrored(self.model[0]), self.model[0].copy()
        self.module, self.variable_model = cudrv.compile(VARIABLE), np.zeros(N, "u4")
        assert all(self.module.kernel(name).handle for name in self.module.kernel_names)
        # Another library's buffer, its streams, and what has been handed out with the values that it must keep.
        self.foreign, self.foreign_model = raw.memory(np.zeros(2 * N, "u4")), np.zeros(2 * N, "u4")
        self.their_stream, self.given, self.graphs = raw.stream(), [], []
        self.wrong = 0

    def run(self, steps):
        actions = [self.launch] * 4 + [self.pause] * 2 + [self.fill, self.copy, self.replace, self.replace]
        actions += [self.download, self.upload, self.lease, self.scatter, self.rare]
        actions += [self.imported, self.imported, self.exported, self.touch_pinned, self.mirrored, self.variable]
        actions += [self.capture, self.replay]
        for _ in range(steps):
            stream = self.random.choice(self.streams)
            named = self.random.random() < 0.5
            with contextlib.nullcontext() if named or stream is None else stream:
                self.random.choice(actions)(*self.random.sample(range(SLOTS), 2), stream if named else None)

    def part(self):
        return self.random.choice([np.s_[:], np.s_[: N // 2], np.s_[N // 4 :], np.s_[1::2]])

    def launch(self, target, source, stream):
        salt = self.random.getrandbits(32)
        self.mix(self.arrays[target], self.arrays[source], salt, N, threads=N, stream=stream)
        self.model[target] = self.model[target] * np.uint32(31) + self.model[source] + np.uint32(salt)

    def pause(self, target, source, stream):
        self.spin(PAUSE_MS, threads=1, stream=stream)

    def fill(self, target, source, stream):
        part, value = self.part(), self.random.getrandbits(32)
        self.arrays[target][part].fill(value, stream=stream)
        self.model[target][part] = value

    def scatter(self, target, source, stream):
        """Copy disjoint parts through untracked views, each on a stream of its own."""
        for index, each in enumerate(self.streams):
            part = np.s_[index * N // 4 : (index + 1) * N // 4]
            cudrv.memcpy_async(
                self.arrays[target].untracked()[part], self.arrays[source][part].untracked(), stream=each
            )
        self.model[target] = self.model[source].copy()
        # Ordinary uses, since the next untracked ones would not follow these.
        self.launch(target, source, stream)
        self.launch(source, target, stream)

    def copy(self, target, source, stream):
        part = self.part()
        cudrv.memcpy_async(self.arrays[target][part], self.arrays[source][part], stream=stream)
        self.model[target][part] = self.model[source][part]

    def replace(self, target, source, stream):
        """Free an array, and make a new one that takes over its block."""
        self.arrays[target] = None
        self.arrays[target] = self.arrays[source].copy(stream=stream)
        self.model[target] = self.model[source].copy()

    def download(self, target, source, stream):
        part = self.part()
        cudrv.memcpy_async(self.pinned[part], self.arrays[source][part], stream=stream)
        self.pinned_model[part] = self.model[source][part]

    def upload(self, target, source, stream):
        cudrv.memcpy_async(self.arrays[target], self.pinned, stream=stream)
        self.model[target] = self.pinned_model.copy()

    def mix_pair(self, first, second, stream):
        """Mix one (array, model) into the other."""
        (target, target_model), (source, source_model) = self.random.sample([first, second], 2)
        self.mix(target, source, 1, N, threads=N, stream=stream)
        target_model[:] = target_model * np.uint32(31) + source_model + np.uint32(1)

    def imported(self, target, source, stream):
        """Reach part of the other library's buffer, or one of cudrv's arrays, by a new import."""
        start = self.random.choice([0, N // 2, N])
        ptr, model = self.foreign + 4 * start, self.foreign_model[start : start + N]
        if self.random.random() < 0.3:
            ptr, model = self.arrays[source].ptr, self.model[source]
        ways = [cudrv.from_pointer, guests.Interfaced, lambda *given: cudrv.asarray(guests.Tensor(*given))]
        with guests.current(self.their_stream):
            array = self.random.choice(ways)(ptr, (N,), "u4")
            self.mix_pair((array, model), (self.arrays[target], self.model[target]), stream)

    def exported(self, target, source, stream):
        """A consumer writes an array on its own stream, with a launch of cudrv's in between."""
        theirs = guests.Consumed(self.arrays[target].__dlpack__(stream=self.their_stream))
        self.launch(target, source, stream)
        guests.call("cuMemsetD32Async", theirs.ptr, 9, N // 2, self.their_stream)
        self.model[target][: N // 2] = 9
        theirs.release()

    def touch_pinned(self, target, source, stream):
        part = self.part()
        read = self.random.choice([lambda pinned: pinned, np.array, np.asarray, lambda pinned: np.array([pinned])[0]])
        self.wrong += not np.array_equal(read(self.pinned)[part], self.pinned_model[part])
        self.pinned[part] = self.pinned_model[part] = self.random.getrandbits(32)

    def mirrored(self, target, source, stream):
        choice = self.random.randrange(4)
        if choice == 0:
            with self.mirror.edit() as values:
                values[::3] = self.mirror_model[::3] = self.random.getrandbits(32)
        elif choice == 1:
            self.given.append((self.random.choice([self.mirror.host, self.mirror.device])(), self.mirror_model.copy()))
        else:
            self.mix_pair((self.mirror, self.mirror_model), (self.arrays[target], self.model[target]), stream)

    def variable(self, target, source, stream):
        if self.random.random() < 0.5:
            self.module.kernel("store")(self.arrays[source], grid=1, block=N, stream=stream)
            self.variable_model = self.model[source].copy()
        else:
            self.module.kernel("load")(self.arrays[target], grid=1, block=N, stream=stream)
            self.model[target] = self.variable_model.copy()

    def capture(self, target, source, stream):
        """Its own array stands between the slots, whose arrays may be replaced before a replay."""
        array = cudrv.empty(N, "u4")
        with cudrv.capture() as graph:
            self.mix(self.mirror, array, 1, N, threads=N)
            cudrv.memcpy_async(self.pinned, self.mirror)
        self.graphs.append((graph, array))

    def replay(self, target, source, stream):
        if self.graphs:
            graph, array = self.random.choice(self.graphs)
            cudrv.memcpy_async(array, self.arrays[source], stream=self.random.choice(self.streams))
            graph.launch(stream)
            self.mirror_model[:] = self.mirror_model * np.uint32(31) + self.model[source] + np.uint32(1)
            self.pinned_model[:] = self.mirror_model

    def lease(self, target, source, stream):
        with cudrv.lease():
            self.run(2)

    def rare(self, target, source, stream):
        """What makes the host wait, or changes the streams."""
        choice = self.random.randrange(4)
        if choice == 0:
            self.check(source, stream)
        elif choice == 1:
            self.streams[self.random.randrange(1, len(self.streams))] = cudrv.Stream()
        elif choice == 2:
            cudrv.context().allocator.trim()
        else:
            (stream or cudrv.current_stream()).wait(self.random.choice(self.streams[1:]))

    def check(self, slot, stream=None):
        self.wrong += not np.array_equal(self.arrays[slot].to_host(stream=stream), self.model[slot])

    def mistakes(self):
        self.run(STEPS)
        for slot in range(SLOTS):
            self.check(slot)
        foreign = cudrv.from_pointer(self.foreign, 2 * N, "u4")
        ends = (self.mirror.host(), self.mirror_model), (self.pinned, self.pinned_model), (foreign, self.foreign_model)
        for found, model in (*self.given, *ends):
            self.wrong += not np.array_equal(found.to_host() if isinstance(found, cudrv.DeviceArray) else found, model)
        cudrv.context().synchronize()
        return self.wrong + (len(sim.take_reports()) if sim.installed() else 0)


@pytest.fixture(autouse=True)
def loaded():
    """Loading the strided kernel waits for the whole device, so it must not happen in the middle of a program."""
    cudrv.zeros(4, "u4")[::2].fill(1)


@pytest.mark.parametrize("seed", range(40))
def test_program_equals_its_sequential_model(common, raw, seed):
    assert Program(common, raw, seed).mistakes() == 0


@pytest.mark.parametrize("kind", ["arena", "direct"])
def test_programs_on_the_other_allocators(common, raw, allocator, configure, kind):
    configure(allocator=kind, arena_bytes="64KiB")
    assert [Program(common, raw, seed).mistakes() for seed in range(100, 110)] == [0] * 10


def test_programs_fail_without_the_waits(common, raw):
    with without_waits():
        failures = [Program(common, raw, seed).mistakes() > 0 for seed in range(10)]
    # Hardware shows a race only when the timing allows; the simulator reports every one.
    assert all(failures) if sim.installed() else any(failures)
