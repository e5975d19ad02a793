"""Structs by value, arrays of structs, and `Module.dtype`."""

import collections
import ctypes
import dataclasses
import pickle
import struct

import numpy as np
import pytest

import cudrv
from support import KERNELS, needs_nvrtc

BODY = np.dtype([("mass", "f4"), ("x", "f8")], align=True)


@pytest.fixture(scope="module")
def module():
    return cudrv.compile_file(KERNELS / "structs.cu")


@pytest.fixture(scope="module")
def echo(module):
    """The bytes that a kernel gets for `value`, unpacked by the struct module."""

    def echo(name, value, layout, **options):
        out = cudrv.zeros(struct.calcsize(layout), "u1")
        module.kernel(name)(value, out, grid=1, block=1, **options)
        return struct.unpack(layout, out.to_host().tobytes())

    return echo


def refused(message):
    return pytest.raises(cudrv.ArgumentError, match=message)


def record(fields, *values):
    return np.array([values], fields)[0]


def c_struct(*fields, base=ctypes.Structure):
    return type("Given", (base,), {"_fields_": list(fields)})


@dataclasses.dataclass
class Step:
    n: int
    dt: float


STEPS = {
    "dict": {"n": 7, "dt": 0.5},
    "mapping": collections.OrderedDict(dt=np.float32(0.5), n=np.int64(7)),
    "tuple": (0.5, 7),
    "list": [0.5, 7],
    "dataclass": Step(7, 0.5),
    "named tuple": collections.namedtuple("Given", "n dt")(7, 0.5),
    "named tuple with other names": collections.namedtuple("Given", "delta count")(0.5, 7),
    "record": record([("dt", "f4"), ("n", "i4")], 0.5, 7),
    "array of one record": np.array([(0.5, 7)], "f4,i4"),
    "swapped record": record([("n", "i4"), ("dt", "f4")], 7, 0.5),
    "wide record": record([("dt", ">f8"), ("n", "i8")], 0.5, 7),
    "ctypes": c_struct(("a", ctypes.c_float), ("b", ctypes.c_int))(0.5, 7),
    "swapped ctypes": c_struct(("n", ctypes.c_int), ("dt", ctypes.c_float))(7, 0.5),
    "derived ctypes": c_struct(("n", ctypes.c_int), base=c_struct(("dt", ctypes.c_float)))(0.5, 7),
    "bytes": struct.pack("fi", 0.5, 7),
    "bytearray": bytearray(struct.pack("fi", 0.5, 7)),
}


@pytest.mark.parametrize("value", STEPS.values(), ids=STEPS)
def test_every_form_of_a_struct_arrives(echo, value):
    # The second time, its layout is already known.
    assert echo("step", value, "fi") == echo("step", value, "fi") == (0.5, 7)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (record([("dt", "f4"), ("n", "f4")], 0.5, 7), r"given\.n: expected an integer .* got the float32 7\.0"),
        (record("i4,f4", 7, 0.5), r"Step {dt: float32 at 0, n: int32 at 4} of 8 bytes, got a record {f0: int32 at 0,"),
        (record([("n", "f4"), ("other", "i4")], 0.5, 7), "got a record {n: float32 at 0"),
        (c_struct(("a", ctypes.c_int), ("b", ctypes.c_float))(7, 0.5), "got a Given {a: int32 at 0"),
        ((7, 0.5), r"given\.n: expected an integer"),
        ((0.5,), r"expected 2 values for Step \(dt, n\), got 1"),
        ({"dt": 0.5}, r"given\.n: expected a value for every field of Step, got none"),
        (collections.defaultdict(int, dt=0.5), r"given\.n: expected a value"),
        ({"dt": 0.5, "m": 7}, r"the fields of Step \(dt, n\), got the unknown field 'm'"),
        ({"dt": 0.5, "n": 7, "m": 1}, "unknown field 'm'"),
        ({"dt": 0.5, "n": 2**31}, "got the int 2147483648"),
        (bytes(7), "as 8 bytes, got a bytes of 7 bytes"),
        (np.ma.zeros(1, "f4,i4"), "masked"),
        (0.5, "got the float 0.5"),
        (Step, "got a type"),
    ],
)
def test_wrong_struct_is_refused(echo, value, message):
    with refused(message):
        echo("step", value, "fi")


def test_error_gives_the_path(echo):
    pos = cudrv.zeros((2, 4), "f4")
    found = echo("state", {"pos": pos, "dt": 0.25, "gravity": np.array([0, 0, -9.5])}, "Qf3f")
    assert found == (pos.ptr, 0.25, 0, 0, -9.5)
    with refused(r"state\(State, void\*\), argument given\.gravity\.z: expected a real number, got a str"):
        echo("state", (pos, 0.25, (0, 0, "down")), "Qf3f")
    with refused(r"given\.pos: expected a float32 or complex64 array, got float64"):
        echo("state", (cudrv.zeros(4, "f8"), 0.25, (0, 0, 0)), "Qf3f")
    with refused(r"given\.pos: .* not a multiple of 16"):
        echo("state", (pos.reshape(-1)[1:], 0.25, (0, 0, 0)), "Qf3f")


def test_bases_private_members_enums_and_arrays(echo):
    given = {"id": -2, "hidden": 3, "mode": 1, "sign": -1, "label": "abc", "grid": np.eye(2), "pair": [5, 6]}
    assert echo("secret", given, "hiBi4s4f2h") == (-2, 3, 1, -1, b"abc\0", 1, 0, 0, 1, 5, 6)
    assert echo("secret", tuple(given.values()), "hiBi4s4f2h")[4] == b"abc\0"
    for change, message in [
        ({"label": "abcd"}, r"given\.label: .* 5 bytes of text"),
        ({"grid": [[1, 2], [3, None]]}, r"given\.grid\[1\]\[1\]: expected a real"),
        ({"grid": [1, 2, 3, 4]}, r"given\.grid: expected 2 values for float\[2\]\[2\], got 4"),
        ({"pair": np.ones(2)}, r"given\.pair\[0\]: expected an integer"),
        ({"mode": 256}, "from 0 to 255"),
    ]:
        with refused(message):
            echo("secret", given | change, "hiBi4s4f2h")
    assert echo("hiding", {"id": 2, "id_": 1}, "hh") == (1, 2)


def test_bit_fields(echo):
    expected = (5 | (-3 & 31) << 3 | 1 << 10 | (2**40 - 1) << 11,)
    given = {"low": 5, "middle": -3, "flag": True, "wide": 2**40 - 1}
    assert echo("bits", given, "Q") == expected
    assert echo("bits", record([(name, "i8") for name in given], *given.values()), "Q") == expected
    widths = ("wide", ctypes.c_uint64, 41), ("flag", ctypes.c_uint64, 1), ("middle", ctypes.c_int64, 5)
    assert echo("bits", c_struct(*widths, ("low", ctypes.c_uint64, 3))(**given), "Q") == expected
    for name, value in (("low", 8), ("low", -1), ("middle", 16), ("flag", 2), ("wide", 2**40), ("wide", 2**63)):
        with refused(rf"given\.{name}: "):
            echo("bits", given | {name: value}, "Q")


def test_unions(echo):
    needs_nvrtc((12, 8), "anonymous structs")
    assert echo("either", {"f": 1.5}, "f") == (1.5,)
    assert echo("either", {"i": -4}, "i") == echo("either", (-4,), "i") == (-4,)
    assert echo("tagged", {"tag": 1, "real": 2.5}, "id") == echo("tagged", (1, 2.5), "id") == (1, 2.5)
    assert echo("tagged", {"tag": 2, "first": 3, "second": 4}, "i4x2i") == (2, 3, 4)
    for name, value, message in [
        ("either", {"i": 1, "f": 1.0}, r"one member of the union \(i, f\), got i and f"),
        ("either", (1.5,), r"given\.i: expected an integer"),
        ("either", record([("i", "f4")], 1.5), r"given\.i: expected an integer"),
        ("tagged", {"tag": 1}, "one member of the union .* got none"),
        ("tagged", {"tag": 1, "first": 3}, r"given\.second: expected a value"),
    ]:
        with refused(message):
            echo(name, value, "id")


def test_halves_and_vectors(echo):
    assert echo("halves", (1.5, -2.5, (0.25, 3)), "eH2e") == (1.5, 0xC020, 0.25, 3)
    assert echo("ints", (3, 4), "2i") == echo("ints", {"x": 3, "y": 4}, "2i") == (3, 4)
    assert [echo("dims", value, "3I") for value in (5, (5, 6), (5, 6, 7))] == [(5, 1, 1), (5, 6, 1), (5, 6, 7)]
    for value in ((3.0, 4.0), record("f4,f4", 3, 4), (ctypes.c_float * 2)(3, 4), 3):
        with refused("argument given"):
            echo("ints", value, "2i")


def second(module, name, host, dtype="f4"):
    out = cudrv.zeros((), dtype)
    module.kernel(name)(cudrv.to_device(host), out, grid=1, block=1)
    return out.to_host()


def test_array_of_structs_needs_the_layout(module):
    bodies = np.array([(1, 2), (3, 4.5)], BODY)
    padded = np.array([(0, 0, 0), (3, 9, 4.5)], [("m", "f4"), ("padding", "i4"), ("position", "f8")])
    for host in (bodies, padded, bodies.view("u1")):
        assert second(module, "bodies", host, "f8") == 7.5
    layouts = r"Body {mass: float32 at 0, x: float64 at 8} of 16 bytes, got "
    for host, got in [
        (np.zeros(4, "f4,f8"), "{f0: float32 at 0, f1: float64 at 4} of 12 bytes"),
        (np.zeros(4, "i8"), "int64"),
        (np.zeros((4, 2), "f8"), "float64"),
        (np.zeros(4, np.dtype("i4,f8", align=True)), "{f0: int32"),
    ]:
        with refused(layouts + got):
            second(module, "bodies", host, "f8")


def test_own_names_in_another_order_are_refused(module):
    assert second(module, "quads", np.arange(8, dtype="f4").view([(name, "f4") for name in "pqcs"])) == 6
    for kernel, names in (("quads", "abdc"), ("quads", "cqrs"), ("vectors", "zyxw")):
        with refused("expected an array of"):
            second(module, kernel, np.zeros(2, [(name, "f4") for name in names]))


def test_bit_fields_in_another_order_and_transposed_arrays_are_refused():
    source = "struct S { unsigned char %s : 4, %s : 4; char m[2][3]; }; __global__ void k(const S*) {}"
    module = cudrv.compile(source % ("low", "high"))
    transposed = np.dtype([("low:4,high:4", "u1"), ("m", "i1", (3, 2))])
    for dtype in (cudrv.compile(source % ("high", "low")).dtype("S"), transposed):
        with refused("expected an array of S"):
            module.kernel("k")(cudrv.zeros(1, dtype), threads=1)


def test_a_bit_field_may_be_wider_than_64_bits():
    source = "struct S { unsigned __int128 b : 70; }; __global__ void k(S s, int* top) { *top = s.b >> 64; }"
    kernel, top = cudrv.compile(source).kernel("k"), cudrv.zeros(1, "i4")
    kernel((2**69,), top, grid=1, block=1)
    assert top.to_host()[0] == 32
    with refused("s.b: expected an integer from 0"):
        kernel((2**70,), top, grid=1, block=1)


def test_8_bit_floats_take_their_own_dtype():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    source = "#include <cuda_fp8.h>\n__global__ void k(const __nv_fp8_e4m3* x, int* bits) { *bits = x->__x; }"
    kernel, bits = cudrv.compile(source).kernel("k"), cudrv.zeros(1, "i4")
    kernel(cudrv.to_device(np.ones(1, ml_dtypes.float8_e4m3fn)), bits, grid=1, block=1)
    # 1 has the exponent's bias, 7, before three bits of fraction.
    assert bits.to_host()[0] == 7 << 3
    with refused("expected a float8_e4m3fn array, got float8_e5m2"):
        kernel(cudrv.to_device(np.ones(1, ml_dtypes.float8_e5m2)), bits, grid=1, block=1)


def test_an_8_bit_float_in_a_record_holds_a_number():
    pytest.importorskip("ml_dtypes")
    source = """#include <cuda_fp8.h>
        struct S { short a; __nv_fp8_e4m3 f; };
        __global__ void k(const S* all, S one, int* bits) { bits[0] = all->f.__x, bits[1] = one.f.__x; }"""
    module, bits = cudrv.compile(source), cudrv.zeros(2, "i4")
    records = np.zeros(1, module.dtype("S"))
    records["f"] = 1.0
    module.kernel("k")(cudrv.to_device(records), records[0], bits, grid=1, block=1)
    assert bits.to_host().tolist() == [7 << 3] * 2


def test_struct_of_one_type_takes_a_matching_last_axis(module):
    values = np.arange(8, dtype="f4").reshape(2, 4)
    for host in (values, values.reshape(2, 2, 2), values.view("c8"), values.view(module.dtype("float4"))):
        assert second(module, "quads", host) == second(module, "vectors", host) == 6
    for host in (values.ravel(), values.reshape(4, 2)[:3].reshape(2, 3), values.reshape(1, 8)):
        with refused("whose last axis is not 4"):
            second(module, "quads", host)
    with refused("got float32"):
        second(module, "steps", values.reshape(4, 2))


def test_atomic_is_its_value(module):
    total = cudrv.full(1, 2, "f4")
    module.kernel("count")(total, grid=1, block=1)
    assert total.to_host()[0] == 3
    with refused("expected a float32 array, got int64"):
        module.kernel("count")(cudrv.zeros(1, "i8"), grid=1, block=1)


def test_dtype(module):
    assert module.dtype("Body") == BODY
    assert module.dtype("lib::Box<short>") == np.dtype([("low", "i2"), ("high", "i2")])
    assert module.dtype("Virtual") == np.dtype({"names": ["value"], "formats": ["i4"], "offsets": [8], "itemsize": 16})
    assert module.dtype("Mode") == np.uint8
    assert module.dtype("Secret")["grid"] == np.dtype(("f4", (2, 2)))
    assert module.dtype("Bits").names == ("low:3,middle:5", "flag:1,wide:40")
    for name in ("Nothing", "step"):
        with pytest.raises(ValueError, match=f"has no complete type '{name}'"):
            module.dtype(name)
    with pytest.raises(ValueError, match="not the name of a type"):
        module.dtype("int>(); //")
    with pytest.raises(ValueError, match="loaded from a binary"):
        cudrv.load(module.image).dtype("Body")


def test_array_of_unions_can_be_made_and_copied(module, echo):
    host = np.zeros(3, module.dtype("Tagged"))
    host["tag"], host["real"] = 1, [0.5, 1.5, 2.5]
    array = pickle.loads(pickle.dumps(cudrv.to_device(host)[::2].copy()))
    assert array.to_host()["real"].tolist() == [0.5, 2.5]
    assert echo("tagged", host[1], "id") == (1, 1.5)


def test_layouts_come_from_the_cache_and_from_a_pickle(compilations):
    source = "struct N { N* next; float v; };\n__global__ void k(N n, float* out) { *out = n.v; }"
    cudrv.compile(source)
    assert len(compilations) == 2
    module, out = cudrv.compile(source), cudrv.zeros(1, "f4")
    for value, each in enumerate((module, pickle.loads(pickle.dumps(module)))):
        each.kernel("k")({"next": None, "v": value}, out, threads=1)
        assert (out.to_host()[0], each.dtype("N").names) == (value, ("next", "v"))
    assert len(compilations) == 2


def test_vectors_and_tables_need_no_second_compilation(compilations):
    cudrv.compile("__global__ void k(float4* a, dim3 b, const float* const* c) {}")
    assert len(compilations) == 1


@pytest.mark.parametrize("options", [[], ["-G"], ["-lineinfo", "-rdc=true"]], ids=str)
def test_layout_is_that_of_the_real_compilation(options):
    source = "struct S {\n#ifdef __CUDACC_DEBUG__\nint a, b;\n#else\nint b, a;\n#endif\n};\n__global__ void k(S) {}"
    assert cudrv.compile(source, options=options).dtype("S").names == (("a", "b") if "-G" in options else ("b", "a"))


def test_structs_of_whole_programs_and_linked_sources():
    other = "struct T { char c; double d; };\n__global__ void far(T t, double* out) { *out = t.d; }"
    main = """#include <iostream>
    namespace { struct P { P() { std::cout << 1; } void show(); char c; int n; } __attribute__((packed)); }
    __global__ void near(P p, double* out) { *out = p.n; }
    int main() {}"""
    module, out = cudrv.compile(main, link=[other]), cudrv.zeros(2, "f8")
    module.kernel("near")((1, 70000), out, threads=1)
    module.kernel("far")((1, 2.5), out[1:], threads=1)
    assert (out.to_host().tolist(), module.dtype("P").itemsize) == ([70000, 2.5], 5)


def test_overloads_are_chosen_by_fields():
    source = """struct A { int x, y; }; struct B { float scale; };
    __global__ void k(A a, float* out) { *out = a.y; }
    __global__ void k(B b, float* out) { *out = b.scale; }"""
    family, out = cudrv.compile(source).kernel("k"), cudrv.zeros((), "f4")
    for value, expected in (({"scale": 2.5}, 2.5), ((1, 2), 2), ({"x": 1, "y": 3}, 3), ((0.5,), 0.5)):
        family(value, out, threads=1)
        assert out.to_host() == expected


def test_masked_arrays_are_refused(common):
    masked = np.ma.array([1, 2], "f4", mask=[False, True])
    target = cudrv.zeros(2, "f4")
    for action in (
        cudrv.to_device,
        cudrv.Mirrored,
        cudrv.fft.fft,
        cudrv.context().constant,
        lambda values: cudrv.to_device([values, values]),
        lambda values: cudrv.memcpy(target, values),
        lambda values: target.to_host(values),
        lambda values: list(cudrv.chunks(values)),
        lambda values: common.kernel("axpy")(1, np.ma.array(cudrv.pinned_empty(2, "f4")), target, 2, threads=2),
    ):
        with pytest.raises(TypeError, match="masked array"):
            action(masked)
