"""An empty view keeps the address at which it was cut, and its whole array."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import cudrv
import guests

SOURCE = """
__global__ void between(float* b, float* e) { for (float* p = b + threadIdx.x; p < e; p += 4) *p = 1; }
__global__ void shifted(float* o, int n) { o[(int)threadIdx.x + n] = 1; }
__global__ void before(float* e, const int* n) { e[-*n - (int)threadIdx.x] = 1; }
"""
FOUR = {"grid": 1, "block": 4}
LAST_FOUR = [0] * 4 + [1] * 4


@pytest.fixture(params=[False, True], ids=["plain", "debug"])
def module(request, configure):
    configure(debug=request.param)
    return cudrv.compile(SOURCE)


@pytest.fixture(params=[cudrv.empty, cudrv.pinned_empty], ids=["device", "pinned"])
def x(request):
    array = request.param(8, "f4")
    array.fill(0)
    return array


def values(array):
    return (array.to_host() if isinstance(array, cudrv.DeviceArray) else array).tolist()


def test_it_can_end_a_range(module, x):
    module.kernel("between")(x, x[3:3], **FOUR)
    assert values(x) == [1] * 3 + [0] * 5
    module.kernel("between")(x, x[8:][:].reshape(0, 2), **FOUR)
    assert values(x) == [1] * 8


def test_it_reaches_its_whole_array_and_no_further(module, x):
    module.kernel("shifted")(x[8:], -4, **FOUR)
    cudrv.context().synchronize()
    assert values(x) == LAST_FOUR
    with pytest.raises(cudrv.ArgumentError, match=r"writes element 0 .* has only elements -8 to -1"):
        module.kernel("shifted")(x[8:], -3, **FOUR)


def test_it_reaches_its_whole_array_by_loaded_indices(module, x):
    module.kernel("before")(x[8:], cudrv.full(1, 1, "i4"), **FOUR)
    cudrv.context().synchronize()
    assert values(x) == LAST_FOUR


def test_an_array_with_no_memory_is_null_and_has_no_room(module):
    nothing = cudrv.empty((3, 0), "f4")[2]
    assert nothing.ptr == 0
    with pytest.raises(cudrv.ArgumentError, match="the array has 0"):
        module.kernel("shifted")(nothing, 0, **FOUR)


def test_it_is_exported_as_null():
    whole = cudrv.zeros(8, "u1")
    view = whole[3:3].view("f4")
    assert view.ptr == whole.ptr + 3
    assert view.__cuda_array_interface__["data"] == (0, False)
    consumed = guests.Consumed(view.__dlpack__())
    # The address is the first field of a DLManagedTensor.
    assert ctypes.c_uint64.from_address(consumed.address).value == 0
    consumed.release()


def test_a_read_only_pinned_view_stays_read_only():
    pinned = cudrv.pinned_empty((4, 2), "f4")
    pinned.flags.writeable = False
    assert (pinned[4:].shape, pinned[4:].flags.writeable) == ((0, 2), False)
    assert pinned[np.array([], int)].shape == (0, 2)


@pytest.mark.parametrize("is_input", [False, True])
def test_it_follows_a_graphs_input(is_input):
    between, x, y = cudrv.compile(SOURCE).kernel("between"), cudrv.zeros(8, "f4"), cudrv.zeros(8, "f4")
    end = x[8:]
    with cudrv.capture(inputs=[x, end][: 1 + is_input]) as graph:
        between(x, end, **FOUR)
    graph(*[y, y[4:4]][: 1 + is_input])
    assert (values(x), values(y)) == ([0] * 8, [1] * 4 + [1 - is_input] * 4)


def test_one_between_two_inputs_is_refused():
    between, x = cudrv.compile(SOURCE).kernel("between"), cudrv.zeros(8, "f4")
    with pytest.raises(cudrv.CaptureError, match="touches inputs 1 and 2"), cudrv.capture(inputs=[x[:4], x[4:]]):
        between(x[:4], x[4:4], **FOUR)


def test_one_between_an_input_and_another_argument_is_refused():
    between, x = cudrv.compile(SOURCE).kernel("between"), cudrv.zeros(8, "f4")
    with pytest.raises(cudrv.CaptureError, match="an array that is no input"), cudrv.capture(inputs=[x[4:]]):
        between(x[:4], x[:4][4:], **FOUR)


class EndOfStorage(guests.StoredTensor):
    """Like PyTorch's `whole[len(whole):]`, which is exported as null."""

    __module__ = "torch"

    def __init__(self, whole):
        super().__init__(0, (0,), "f4")
        self.whole = whole

    def untyped_storage(self):
        whole = self.whole
        return SimpleNamespace(data_ptr=lambda: whole.ptr, nbytes=lambda: whole.nbytes, resizable=lambda: True)

    def storage_offset(self):
        return self.whole.size


def test_a_tensors_address_comes_from_its_storage(module, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", guests.TORCH)
    x = cudrv.zeros(8, "f4")
    module.kernel("shifted")(EndOfStorage(x), -4, **FOUR)
    cudrv.context().synchronize()
    assert values(x) == LAST_FOUR
    with pytest.raises(cudrv.ArgumentError, match="has only elements -8 to -1"):
        module.kernel("shifted")(EndOfStorage(x), -3, **FOUR)


@pytest.mark.hardware("PyTorch does not run on the simulator")
def test_a_real_tensors_empty_view(module):
    x = pytest.importorskip("torch").zeros(8, device="cuda")
    module.kernel("shifted")(x[8:], -4, **FOUR)
    assert x.tolist() == LAST_FOUR
    module.kernel("between")(x, x[8:], **FOUR)
    assert x.tolist() == [1] * 8
