"""Debug mode's checks of the launches in a graph."""

import numpy as np
import pytest

import cudrv
from guests import RawGraph, released
from support import KERNELS, in_threads, python


@pytest.fixture
def module(configure):
    configure(debug=True)
    return cudrv.compile_file(KERNELS / "stray.cu")


@pytest.fixture
def scatter(module):
    return module.kernel("scatter")


def ints(*values):
    return cudrv.to_device(np.array(values, "i4"))


def past_the_end(nbytes):
    return pytest.raises(cudrv.ArgumentError, match=rf"argument out: .*offset {nbytes} of an array of {nbytes} bytes")


def test_each_replay_is_checked(scatter):
    whole, places = cudrv.zeros(4, "i4"), ints(1)
    with cudrv.capture() as graph:
        scatter(places, whole, grid=1, block=1)
        later = whole.copy()
    places.fill(4)
    with past_the_end(16):
        graph.launch()
    places.fill(2)
    graph.launch()
    assert later.to_host().tolist() == [0, 0, 5, 0]


def test_a_neighbour_is_not_harmed(scatter):
    out, neighbour, places = cudrv.zeros(4, "i4"), cudrv.zeros(4, "i4"), ints(0)
    with cudrv.capture() as graph:
        scatter(places, out, grid=1, block=1)
    places.fill(np.clip((neighbour.ptr - out.ptr) // 4, -(2**30), 2**30))
    with pytest.raises(cudrv.ArgumentError, match="The access was skipped"):
        graph.launch()
    assert not neighbour.to_host().any()


def test_new_inputs_bring_their_own_bounds(scatter):
    out, places, longer = cudrv.zeros(4, "i4"), ints(5), cudrv.zeros(8, "i4")
    with cudrv.capture(inputs=(out,)) as graph:
        scatter(places, out[1:], grid=1, block=1)
    graph(longer[:4])
    assert longer.to_host().tolist() == [0] * 6 + [5, 0]
    for call in (graph.launch, lambda: graph(longer[4:])):
        with pytest.raises(cudrv.ArgumentError, match="offset 20 of a view of 12 bytes"):
            call()


@pytest.mark.parametrize("depth", [1, 2])
def test_each_copy_of_an_inner_graph_has_its_own_bounds(scatter, depth):
    short, long, places = cudrv.zeros(4, "i4"), cudrv.zeros(8, "i4"), ints(3)
    with cudrv.capture(inputs=(short,)) as inner:
        scatter(places, short, grid=1, block=1)
    with cudrv.capture(inputs=(short,)) as graph:
        inner(long[:4])
        inner(short)
    if depth == 2:
        with cudrv.capture(inputs=(short,)) as outer:
            graph(short)
        graph = outer
    graph.launch()
    places.fill(4)
    with past_the_end(16):
        graph.launch()
    graph((other := cudrv.zeros(5, "i4"))[:4])
    assert [each.to_host().tolist() for each in (short, long, other)] == [
        [0, 0, 0, 5],
        [0, 0, 0, 5, 5, 0, 0, 0],
        [0, 0, 0, 0, 5],
    ]


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_loop_ends_with_the_round_of_its_first_bad_access(configure, is_nested):
    configure(debug=True)
    source = "__global__ void k(int* go, int* out, int* at) { if (++out[*at] == 3) ++*at; *go = out[*at - 1] != 9; }"
    kernel, go, out, at = cudrv.compile(source).kernel("k"), ints(1), cudrv.zeros(3, "i4"), ints(1)
    with cudrv.capture() as inner:
        kernel(go, out, at, grid=1, block=1)
    with cudrv.capture() as graph, graph.repeat_while(go):
        inner.launch() if is_nested else kernel(go, out, at, grid=1, block=1)
    with pytest.raises(cudrv.ArgumentError, match="offset 12 of an array of 12 bytes"):
        graph.launch()
    assert out.to_host().tolist() == [0, 3, 3]


@pytest.mark.parametrize("is_replayed", [False, True])
def test_a_mirror_has_the_writes_that_were_not_skipped(scatter, is_replayed):
    mirror, places = cudrv.Mirrored(np.zeros(4, "i4")), ints(0, 4, 3)
    with cudrv.capture() as graph:
        scatter(places, mirror, grid=1, block=3)
    with past_the_end(16):
        graph.launch() if is_replayed else scatter(places, mirror, grid=1, block=3)
    assert mirror.host().tolist() == [5, 0, 0, 5]


def test_lists_raw_addresses_and_arrays_made_after_the_capture(module):
    rows, own, places = [cudrv.zeros(2, "i4")], cudrv.zeros(4, "i4"), ints(1)
    with cudrv.capture() as by_list:
        module.kernel("rows")(rows, places, grid=1, block=1)
    with cudrv.capture() as by_address:
        module.kernel("at_address")(own.ptr, places, grid=1, block=1)
    by_list.launch(), by_address.launch()
    later = cudrv.zeros(4, "i4")
    places.fill(2)
    with pytest.raises(cudrv.ArgumentError, match="an array in a list"):
        by_list.launch()
    if abs(later.ptr - own.ptr) < 2**32:
        places.fill((later.ptr - own.ptr) // 4)
        with pytest.raises(cudrv.ArgumentError, match=f"at {later.ptr:#x}"):
            by_address.launch()
    assert [each.to_host().tolist() for each in (*rows, own, later)] == [[0, 6], [0, 7, 0, 0], [0] * 4]


def test_no_bounds_stay_behind_once_debug_is_off(scatter, configure):
    out, other, places = cudrv.zeros(4, "i4"), cudrv.zeros(4, "i4"), ints(1)
    with cudrv.capture(inputs=(out,)) as inner:
        scatter(places, out, grid=1, block=1)
    with cudrv.capture() as outer:
        inner(out)
    inner.launch(), outer.launch()
    configure(debug=False)
    inner(other)
    assert other.to_host().tolist() == [0, 5, 0, 0]


def test_threads_that_call_one_graph_each_get_their_own_error(scatter):
    places, out = ints(0), cudrv.zeros(4, "i4")
    with cudrv.capture(inputs=(places, out)) as graph:
        scatter(places, out, grid=1, block=1)

    def work(index):
        with cudrv.lease():
            own = cudrv.zeros(4 + index, "i4")
            for _ in range(5):
                graph(ints(3 + index), own[:4])
                with pytest.raises(cudrv.ArgumentError, match=f"offset {own.nbytes} of"):
                    graph(ints(4 + index), own[:4])
            return own.to_host().nonzero()[0].tolist()

    assert in_threads(3, work) == [[3], [4], [5]]


@pytest.mark.parametrize("is_nested", [False, True])
def test_another_librarys_graph_raises_at_the_next_synchronize(scatter, raw, is_nested):
    side, out, places = raw.stream(), cudrv.zeros(4, "i4"), ints(4, 1)
    with cudrv.capture() as inner:
        scatter(places, out, grid=1, block=2)
    with RawGraph(side) as graph, cudrv.Stream.from_handle(side):
        inner.launch() if is_nested else scatter(places, out, grid=1, block=2)
    for _ in range(2):
        cudrv.context().synchronize()
        graph.replay()
        with past_the_end(16):
            cudrv.context().synchronize()
    graph.destroy()
    assert out.to_host().tolist() == [0, 5, 0, 0]


def replay_once(scatter, side, place):
    out, places = cudrv.zeros(4, "i4"), ints(place)
    with RawGraph(side) as graph, cudrv.Stream.from_handle(side):
        scatter(places, out, grid=1, block=1)
    graph.replay()
    graph.destroy()


def test_the_checks_go_with_another_librarys_graph(scatter, raw, allocator):
    replay_once(scatter, raw.stream(), 1)
    assert released(allocator, by=allocator.trim)


def test_a_bad_access_outlives_another_librarys_graph(scatter, raw, allocator):
    replay_once(scatter, raw.stream(), 4)
    allocator.trim()
    with past_the_end(16):
        cudrv.context().synchronize()
    assert released(allocator, by=allocator.trim)


@pytest.mark.hardware("it needs the real PyTorch")
def test_pytorchs_graph_raises_at_exit_at_the_latest():
    pytest.importorskip("torch")
    script = f"""
import torch, cudrv
scatter = cudrv.compile_file({str(KERNELS / "stray.cu")!r}).kernel("scatter")
places, out = torch.tensor([1, 2], dtype=torch.int32).cuda(), torch.zeros(4, dtype=torch.int32).cuda()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    scatter(places, out, grid=1, block=2)
graph.replay()
cudrv.context().synchronize()
places += 2
graph.replay()
print(out.tolist())
"""
    result = python("-c", script, env={"CUDRV_DEBUG": "1"}, check=False)
    assert result.stdout.strip() == "[0, 5, 5, 5]", result.stderr
    assert "thread 1 writes 4 bytes" in result.stderr


@pytest.mark.hardware("it has no dependent launches")
def test_a_launch_that_overlaps_the_one_before(configure):
    if cudrv.Device(0).compute_capability < (9, 0):
        pytest.skip("needs compute capability 9.0")
    configure(debug=True)
    source = "__global__ void k(int* at, int* out) { cudaGridDependencySynchronize(); out[(*at)++] = 5; }"
    kernel, at, out = cudrv.compile(source).kernel("k"), ints(0), cudrv.zeros(3, "i4")
    with cudrv.capture() as graph:
        for _ in range(2):
            kernel(at, out, grid=1, block=1, overlap=True)
    graph.launch()
    with past_the_end(12):
        graph.launch()
    assert out.to_host().tolist() == [5] * 3
