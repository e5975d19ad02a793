"""Arguments by name, and a kernel's own signature."""

import inspect
import pickle
import pydoc

import pytest

import cudrv

SOURCE = """
#define ARGUMENTS(T) const T* __restrict__ x, T* y
__global__ void shift(float other, const float*, float*);
__global__ void shift(float amount, ARGUMENTS(float)) { *y = *x + amount; }
__global__ void awkward(int, const float* in, float (*rows)[1], unsigned block) { rows[0][0] = *in + block; }
template <class T, int N = 1> __global__ void scale(T* values, T factor) { *values *= factor * N; }
template <class... Rest> __global__ void packed(float* out, Rest... rest) { *out = sizeof...(rest); }
template <class T> __global__ void special(T* out, T a, T b);
template <> __global__ void special<int>(int* out, int b, int a) { *out = 10 * a + b; }
__global__ void mixed(float* a, int b) { *a = b; }
__global__ void mixed(double b, float* a) { *a = -b; }
"""


@pytest.fixture(scope="module")
def module():
    return cudrv.compile(SOURCE)


def refused(message):
    return pytest.raises(cudrv.ArgumentError, match=message)


def test_arguments_by_name(module):
    shift, x, y = pickle.loads(pickle.dumps(module.kernel("shift"))), cudrv.full(1, 1, "f4"), cudrv.zeros(1, "f4")
    shift(y=y, threads=1, x=x, amount=2)
    assert y.to_host()[0] == 3
    shift(5, x, **{"".join(["thre", "ads"]): 1, "y": y})
    assert y.to_host()[0] == 6
    for args, named, message in [
        ((1, x), {"x": x, "y": y}, "argument x is given twice"),
        ((1,), {"y": y}, "argument x is missing"),
        ((1, x), {"z": y}, "no keyword 'z'; it takes amount, x, y, threads, "),
        ((), {"amount": "1", "x": x, "y": y}, "argument amount: expected a real number"),
        ((1, x), {}, r"expected 3 arguments \(amount, x, y\), got 2"),
    ]:
        with refused(message):
            shift(*args, **named, threads=1)


def test_launch_option_wins_a_clash(module):
    awkward, x, y = module.kernel("awkward"), cudrv.full(1, 1, "f4"), cudrv.zeros(1, "f4")
    awkward(0, in_=x, rows=y, block_=5, grid=1, block=1)
    assert y.to_host()[0] == 6
    with refused("argument block is missing; block= is the launch option, so give it as block_="):
        awkward(0, rows=y, **{"in": x}, grid=1, block=1)
    with refused("argument 1: expected an integer"):
        awkward(0.5, x, y, 1, threads=1)


def test_templates_and_overloads_by_name(module):
    x = cudrv.full(1, 3, "f4")
    module.kernel("scale")(factor=2, values=x, threads=1)
    module.kernel("scale<float, 10>")(x, factor=2, threads=1)
    assert x.to_host()[0] == 120
    module.kernel("mixed")(b=2.5, a=x, threads=1)
    assert x.to_host()[0] == -2.5
    with refused("fit several kernels equally"):
        module.kernel("mixed")(b=2, a=x, threads=1)
    with refused("argument factor is missing"):
        module.kernel("scale")(values=x, threads=1)
    with refused("argument 3: expected a real"):
        module.kernel("packed<int, float>")(x, 1, None, threads=1)


def test_specialisation_has_its_own_names_and_a_pack_may_be_empty(module):
    x, y = cudrv.zeros(1, "i4"), cudrv.full(1, 9, "f4")
    module.kernel("special<int>")(x, a=1, b=2, threads=1)
    assert x.to_host()[0] == 12
    module.kernel("special")(x, a=3, b=4, threads=1)
    module.kernel("packed")(out=y, threads=1)
    assert (x.to_host()[0], y.to_host()[0]) == (34, 0)


def test_signature_and_help(module):
    shown = str(inspect.signature(module.kernel("awkward")))
    assert shown.startswith("(arg1: 'int', /, in_: 'const float*', rows: 'float*', block_: 'unsigned int', *, threads=")
    assert str(inspect.signature(module.kernel("scale"))).startswith("(values, factor, *, threads=None")
    assert str(inspect.signature(module.kernel("mixed"))).startswith("(*args, threads=None")
    assert "shift(float amount, const float* x, float* y)" in pydoc.render_doc(module.kernel("shift"))
    assert "scale(T* values, T factor)" in pydoc.render_doc(module.kernel("scale"))
