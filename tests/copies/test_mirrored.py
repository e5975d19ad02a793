import asyncio
import itertools
import threading
import time

import numpy as np
import pytest

import cudrv
import guests
from cudrv import sim
from support import SLOW_MS, in_threads


def ones():
    return cudrv.Mirrored(np.ones(64, "f4"))


def test_location_follows_reads_and_writes(common):
    source = np.ones(64, "f4")
    x, y = cudrv.Mirrored(source), ones()
    source[:] = 0
    assert (x.location, x.shape, x.dtype, x.nbytes) == ("host", (64,), "f4", 256)
    common.kernel("axpy")(2.0, x, y, 64, threads=64)
    assert (x.location, y.location) == ("both", "device")
    assert (y.host() == 3).all()
    assert y.location == "both"
    with y.edit() as values:
        values += 1
    assert y.location == "host"
    assert (y.device().to_host() == 4).all()
    assert (y.location, np.asarray(y).sum()) == ("both", 256)


def test_sides_are_read_only_outside_an_edit():
    mirror = ones()
    with mirror.edit() as edited:
        pass
    for write in (lambda: edited.fill(0), lambda: mirror.host().fill(0), lambda: mirror.device().fill(0)):
        with pytest.raises(ValueError, match="read-only"):
            write()


@pytest.mark.simulator("it counts calls")
def test_only_a_stale_side_is_copied(common):
    x, y, before = ones(), ones(), sim.calls()
    for _ in range(3):
        common.kernel("axpy")(2.0, x, y, 64, threads=64)
        x.host(), y.device()
    assert (sim.calls() - before)["cuMemcpyAsync"] == 2
    y.host(), y.host(), y.device()
    assert (sim.calls() - before)["cuMemcpyAsync"] == 3


def test_refused_launch_makes_nothing_stale(common):
    y = ones()
    y.device()
    with pytest.raises(cudrv.ArgumentError, match="argument x: expected a float32 array, got float64"):
        common.kernel("axpy")(2.0, cudrv.Mirrored(np.ones(64)), y, 64, threads=64)
    assert y.location == "both"


def test_declared_mirrors_count_too(common):
    x, y = ones(), ones()
    common.kernel("spin")(0, threads=1, reads=x, writes=[y])
    assert (x.location, y.location) == ("both", "device")


def test_host_reads_what_a_slow_kernel_wrote(common):
    mirror = ones()
    common.kernel("slow_copy")(cudrv.full(64, 5, "f4"), mirror, 64, SLOW_MS, threads=64, stream=cudrv.Stream())
    assert (mirror.host() == 5).all()


@pytest.mark.parametrize("pinned_limit", [None, 0])
def test_edit_during_an_upload_loses_nothing(common, configure, pinned_limit):
    configure(pinned_limit=pinned_limit)
    mirror, out, stream = ones(), cudrv.zeros(64, "f4"), cudrv.Stream()
    common.kernel("spin")(SLOW_MS, threads=1, stream=stream)
    common.kernel("axpy")(1.0, mirror, out, 64, threads=64, stream=stream)
    assert not stream.done()
    with mirror.edit() as values:
        values[:] = 10
    common.kernel("axpy")(1.0, mirror, out, 64, threads=64)
    assert (out.to_host() == 11).all()


def test_own_edit_may_be_read_but_not_written(common):
    mirror, out = ones(), cudrv.zeros(64, "f4")
    with mirror.edit() as values:
        common.kernel("axpy")(1.0, mirror, out, 64, threads=64)
        values[:] = 10
        with pytest.raises(ValueError, match=r"inside its own edit"):
            common.kernel("axpy")(1.0, out, mirror, 64, threads=64)
    common.kernel("axpy")(1.0, mirror, out, 64, threads=64)
    assert (out.to_host() == 11).all()


def test_threads_that_edit_and_launch_lose_no_write(common):
    counter = cudrv.Mirrored(np.zeros(1, "i4"))

    def work(index):
        with cudrv.Stream():
            for _ in range(40):
                if index % 2:
                    common.kernel("increment")(counter, grid=1, block=1)
                else:
                    with counter.edit() as value:
                        value += 1

    in_threads(6, work)
    assert counter.host()[0] == 240


def end(kind, value):
    values = np.full(8, value, "i4")
    if kind in ("pageable", "array"):
        return values if kind == "pageable" else cudrv.to_device(values)
    mirror = cudrv.Mirrored(values * (kind != "device"))
    if kind == "device":
        cudrv.memcpy(mirror, cudrv.to_device(values))
    elif kind == "both":
        mirror.device()
    assert mirror.location == kind
    return mirror


@pytest.mark.parametrize(
    ("to", "of"), list(itertools.product(["pageable", "array", "host", "device", "both"], repeat=2))
)
def test_memcpy_takes_a_current_side_and_moves_no_other(to, of):
    target, source = end(to, 1), end(of, 2)
    before = sim.calls() if sim.installed() else None
    cudrv.memcpy_async(target, source, stream=cudrv.Stream()).synchronize()
    assert before is None or (sim.calls() - before)["cuMemcpyAsync"] <= 1
    assert getattr(source, "location", of) == of
    if isinstance(target, cudrv.Mirrored):
        assert target.location == ("host" if of in ("pageable", "host") else "device")
        assert (target.device().to_host() == 2).all()
    assert (np.asarray(target.to_host() if to == "array" else target) == 2).all()


def test_mismatched_memcpy_changes_nothing():
    mirror = end("both", 1)
    with pytest.raises(ValueError, match="shape"):
        cudrv.memcpy(mirror, cudrv.zeros(9, "i4"))
    assert mirror.location == "both"


def test_odd_host_arrays():
    assert cudrv.Mirrored(np.arange(6, dtype=">i2").reshape(2, 3).T).device().to_host().tolist() == [
        [0, 3],
        [1, 4],
        [2, 5],
    ]
    assert cudrv.Mirrored(2.5).device().to_host() == 2.5
    assert cudrv.Mirrored(np.empty((0, 3))).device().shape == (0, 3)


def test_device_side_goes_where_it_is_used(common, second_device):
    counter = cudrv.Mirrored(np.zeros(1, "i4"))
    for device in (0, 1, 0, 1):
        with cudrv.lease(device):
            common.kernel("increment")(counter, grid=1, block=1)
    assert counter.device().context is second_device
    assert counter.host()[0] == 4


def add(common, mirror, amount):
    common.kernel("axpy")(amount, cudrv.full(64, 1, "f4"), mirror, 64, threads=64)


@pytest.mark.parametrize("side", ["host", "device"])
@pytest.mark.parametrize("write", ["launch", "edit", "copy", "replay"])
def test_values_that_were_handed_out_do_not_change(common, side, write):
    mirror, source = ones(), cudrv.full(64, 1, "f4")
    given = [getattr(mirror, side)()[:8]]
    if write == "replay":
        with cudrv.capture() as graph:
            common.kernel("axpy")(1.0, source, mirror, 64, threads=64)
    for value in (2, 3):
        if write == "edit":
            with mirror.edit() as array:
                array += 1
        elif write == "copy":
            cudrv.memcpy(mirror, np.full(64, value, "f4"))
        else:
            graph.launch() if write == "replay" else add(common, mirror, 1)
        given.append(getattr(mirror, side)()[:8])
    assert [(each if side == "host" else each.to_host())[0] for each in given] == [1, 2, 3]


def test_values_that_only_a_graph_holds_do_not_change(common):
    mirror, out = ones(), cudrv.zeros(64, "f4")
    before = mirror.device()
    with cudrv.capture() as graph:
        common.kernel("axpy")(1.0, before, out, 64, threads=64)
    del before
    add(common, mirror, 100)
    graph.launch()
    assert (out.to_host()[0], mirror.host()[0]) == (1, 101)


@pytest.mark.parametrize("is_lower", [False, True])
def test_an_edit_may_read_a_mirror_that_a_waiting_call_has_too(is_lower):
    edited, other = sorted([ones(), ones()], key=id, reverse=not is_lower)
    copier = threading.Thread(target=lambda: cudrv.memcpy(other, edited), daemon=True)

    def edit():
        with edited.edit() as values:
            copier.start()
            time.sleep(0.2)
            values += other.host()
        copier.join()

    editor = threading.Thread(target=edit, daemon=True)
    editor.start()
    editor.join(20)
    assert not editor.is_alive()
    assert other.host()[0] == 2


def test_device_side_stays_in_place_when_nobody_holds_it_and_for_native_calls(common):
    mirror, stream = ones(), cudrv.Stream()
    ptr = mirror.device().ptr
    add(common, mirror, 1)
    held = mirror.device()
    with stream.access(writes=[mirror]):
        guests.call("cuMemsetD32Async", held.ptr, 0, 64, stream.handle)
    assert (held.ptr, mirror.host().any()) == (ptr, False)


def test_no_view_can_make_the_sides_disagree():
    mirror = ones()
    with mirror.edit() as array:
        part, plain, doubled = array.reshape(8, 8)[1], np.asarray(array), 2 * array
    mirror.device()
    with pytest.raises(ValueError, match="read-only"):
        part[:] = 7
    doubled[:] = plain[:] = 7
    values = mirror.host()
    values.flags.writeable = True
    values[:] = 7
    assert (mirror.location, mirror.host().max(), mirror.device().to_host().max()) == ("both", 1, 1)


def test_edit_that_raises_changes_nothing():
    mirror = ones()

    def half_an_edit():
        with mirror.edit() as array:
            array[0] = 7
            assert mirror.device().to_host()[0] == 7
            raise KeyError

    with pytest.raises(KeyError):
        half_an_edit()
    assert (mirror.host()[0], mirror.device().to_host()[0]) == (1, 1)


def test_another_task_sees_no_half_edit_and_cannot_write(common):
    mirror, seen = ones(), []

    async def look():
        seen.extend([mirror.host()[:2].tolist(), mirror.device().to_host()[:2].tolist()])
        for write in (
            mirror.edit().__enter__,
            lambda: cudrv.memcpy(mirror, np.ones(64, "f4")),
            lambda: add(common, mirror, 1),
        ):
            with pytest.raises(ValueError, match="would be lost"):
                write()

    async def edit():
        with mirror.edit() as array:
            array[0] = 7
            await asyncio.create_task(look())
            array[1] = 7

    asyncio.run(edit())
    assert [*seen, mirror.device().to_host()[:2].tolist()] == [[1, 1], [1, 1], [7, 7]]


def test_edits_that_overlap_in_one_task_lose_no_write():
    mirror = ones()

    def edit(index):
        with mirror.edit() as array:
            array[index] = 7
            yield

    with mirror.edit() as outer, mirror.edit() as inner:
        outer[0] = inner[1] = 7
    list(itertools.zip_longest(edit(2), edit(3)))
    assert mirror.host()[:5].tolist() == [7, 7, 7, 7, 1]


def test_host_cannot_write_while_native_calls_use_the_device_side():
    mirror = ones()
    with cudrv.Stream().access(reads=[mirror]):
        for write in (mirror.edit().__enter__, lambda: cudrv.memcpy(mirror, np.zeros(64, "f4"))):
            with pytest.raises(ValueError, match="inside Stream"):
                write()
    assert mirror.host().all()
