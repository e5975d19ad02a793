"""The inverse of zero raises: at once, or after a graph's replay when a result is read."""

import pickle

import numpy as np
import pytest

import cudrv
from cudrv.field import BabyBear, BabyBear4, KoalaBear, KoalaBear4, lde, ntt
from fields import FIELDS, evaluations, values

P = BabyBear.p
GOOD, BAD = [[1, 2, 3, 4], [5, 6, 7, 8]], [[1, 2, 3, 4], [5, 6, 0, 8]]
INVERSES = np.array([[pow(value, -1, P) for value in row] for row in GOOD], object)


@pytest.mark.parametrize("field", FIELDS, ids=str)
def test_inverse_and_negative_powers_of_zero_raise_and_change_nothing(field):
    host = np.maximum(values(field, 300), 1)
    host[-1] = 0
    x = field.tensor(host)
    for action in (x.inverse, x[-1].inverse, lambda: x**-1, lambda: x**-3, lambda: x.__ipow__(-1)):
        with pytest.raises(ZeroDivisionError, match="inverse_or_zero"):
            action()
    np.testing.assert_array_equal(x.to_host(), host)
    assert x[:0].inverse().size == 0


def test_an_extension_element_with_zero_coefficients_has_an_inverse():
    assert KoalaBear4.tensor([0, 1, 0, 0]).inverse().to_host().tolist() == [0, 0, 0, pow(3, -1, KoalaBear.p)]


def test_inverse_or_zero_gives_zero_in_a_graph_too():
    x = BabyBear.tensor([0, 2])
    with cudrv.capture() as graph:
        y = x.inverse_or_zero()
    graph.launch()
    assert y.to_host().tolist() == x.inverse_or_zero().to_host().tolist() == [0, pow(2, -1, P)]


def added_to_a_view(y):
    whole = BabyBear.zeros((2, 4))
    view = whole[...]
    view += y
    return whole


def assigned(y):
    whole = BabyBear.zeros((2, 4))
    whole[::-1] = y
    return whole


DERIVED = {
    "itself": (lambda y: y, INVERSES),
    "difference": (lambda y: y - y, INVERSES * 0),
    "product": (lambda y: y * y[1, 2], INVERSES * INVERSES[1, 2]),
    "times zero": (lambda y: 0 * y, INVERSES * 0),
    "power": (lambda y: y**0, INVERSES**0),
    "inverse_or_zero": (lambda y: y.inverse_or_zero(), np.array(GOOD)),
    "sum": (lambda y: y.sum(), np.array(INVERSES.sum())),
    "view and copy": (lambda y: y.reshape(8)[::2].copy(), INVERSES.reshape(8)[::2]),
    "in place": (added_to_a_view, INVERSES),
    "assignment": (assigned, INVERSES[::-1]),
    "extension": (lambda y: BabyBear4.zeros((2, 4)) + y, INVERSES[..., None] * [1, 0, 0, 0]),
    "ntt": (lambda y: ntt(y, out=y), evaluations(BabyBear, INVERSES)),
    "lde": (lambda y: lde(y, 1, shift=1)[:, ::2], INVERSES),
}


@pytest.mark.parametrize("name", DERIVED)
def test_results_of_a_replay_raise_only_while_its_input_has_a_zero(name):
    derive, expected = DERIVED[name]
    x = BabyBear.tensor(GOOD)
    derive(x.inverse())
    with cudrv.capture() as graph:
        y = derive(x.inverse())
    for _ in range(2):
        x[...] = BabyBear.tensor(BAD)
        graph.launch()
        for read in (y.to_host, lambda: y.raw, lambda: pickle.dumps(y), (y + 1).to_host, y.inverse):
            with pytest.raises(ZeroDivisionError, match="inverse of zero in a graph"):
                read()
        x[...] = BabyBear.tensor(GOOD)
        graph.launch()
        assert y.to_host().tolist() == pickle.loads(pickle.dumps(y)).to_host().tolist() == (expected % P).tolist()


@pytest.mark.parametrize(
    ("field", "length"),
    [(BabyBear, 4), (KoalaBear4, 4), pytest.param(BabyBear, 1 << 15, marks=pytest.mark.slow)],
    ids=str,
)
def test_a_transform_spoils_the_whole_row_and_no_other(field, length):
    host = np.maximum(values(field, (3, length)), 1)
    host[1, -1] = 0
    x = field.tensor(host)
    with cudrv.capture() as graph:
        inverse = x**-1
        with pytest.raises(cudrv.CaptureError, match="inverse_or_zero"):
            field.from_raw(inverse.raw)
    y = field.from_raw(inverse._words)
    graph.launch()
    with pytest.raises(ZeroDivisionError):
        y.to_host()
    y[1, :-1] = x[1, :-1]
    y[::2] = x[::2]
    found = ntt(y)
    np.testing.assert_array_equal(found[::2].to_host(), evaluations(field, host[::2]))
    assert (found[1].raw.to_host() == 0xFFFFDEAD).all()
    assert (lde(y, 1).raw.to_host() == 0xFFFFDEAD).reshape(3, -1).mean(1).tolist() == [0, 1, 0]


def test_a_large_result_is_checked_to_its_end():
    x, zero = BabyBear.zeros(2**18 + 5), BabyBear.zeros(())
    assert not x.to_host().any()
    with cudrv.capture() as graph:
        x[-1] = zero.inverse()
    graph.launch()
    with pytest.raises(ZeroDivisionError):
        x.to_host()


@pytest.mark.hardware("PyTorch does not run on the simulator")
def test_inverse_in_a_pytorch_graph():
    torch = pytest.importorskip("torch")
    x, graph = BabyBear.tensor(BAD), torch.cuda.CUDAGraph()
    x[0].inverse()
    with torch.cuda.graph(graph):
        y = x.inverse()
    graph.replay()
    torch.cuda.synchronize()
    assert y[0].to_host().tolist() == INVERSES[0].tolist()
    with pytest.raises(ZeroDivisionError):
        y.to_host()


def test_an_inverse_is_not_written_into_a_graphs_input():
    x, total = BabyBear.tensor([0, 2]), BabyBear.zeros(2)
    with pytest.raises(cudrv.CaptureError, match="input of the graph"), cudrv.capture(inputs=[total.raw]):
        total += x.inverse()
