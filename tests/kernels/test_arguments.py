"""What each kind of parameter takes and refuses."""

import ctypes
import enum
import re
from fractions import Fraction

import numpy as np
import pytest
from cuda.bindings.driver import CUdeviceptr

import cudrv
from support import KERNELS

INTEGERS = {
    "signed char": "i1",
    "unsigned char": "u1",
    "short": "i2",
    "unsigned short": "u2",
    "int": "i4",
    "unsigned": "u4",
    "long long": "i8",
    "size_t": "u8",
    "Mode": "u1",
    "Sign": "i4",
}
VALUES = [*INTEGERS, "bool", "float", "double", "__half", "__nv_bfloat16", "float2", "double2", "cfloat", "Padded"]
PADDED = np.dtype([("tag", "i1"), ("value", "f8")], align=True)
PACKED = np.dtype([("tag", "i1"), ("value", "f8")])
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", "M8[s]", PADDED]
POINTEES = {
    "float": ["f4"],
    "const float": ["f4"],
    "double": ["f8"],
    "__half": ["f2"],
    "__nv_bfloat16": ["u2"],
    "bool": ["?"],
    "char": ["i1", "u1"],
    "int": ["i4"],
    "unsigned": ["u4"],
    "long": ["i8"],
    "Mode": ["u1"],
    "float2": ["f4", "c8"],
    "float3": ["f4"],
    "float4": ["f4", "c8"],
    "double2": ["f8", "c16"],
    "uchar4": ["u1"],
    "__half2": ["f2"],
    "cfloat": ["f4", "c8"],
    "Padded": ["u1", PADDED],
    "void": DTYPES,
    "const void": DTYPES,
    "Opaque": DTYPES,
}


@pytest.fixture(scope="module")
def module():
    instances = [f"value<{name}>" for name in VALUES] + [f"pointer<{name}>" for name in POINTEES]
    return cudrv.compile_file(KERNELS / "arguments.cu", instances=instances)


@pytest.fixture(scope="module")
def echo(module):
    """What a kernel with a parameter of type `name` reads when it is given `value`."""

    def echo(name, value, dtype):
        out = cudrv.zeros((), dtype)
        module.kernel(f"value<{name}>")(value, out, grid=1, block=1)
        return out.to_host()[()]

    return echo


@pytest.fixture(scope="module")
def address(module):
    """The address that a kernel with a pointer to `name` gets when it is given `value`."""

    def address(name, value):
        out = cudrv.full((), 1, "u8")
        module.kernel(f"pointer<{name}>")(value, out, grid=1, block=1)
        return int(out.to_host())

    return address


def refused(message):
    return pytest.raises(cudrv.ArgumentError, match=message)


def test_three_quarters_is_read_by_float_and_double_and_refused_by_int(echo):
    assert echo("float", 0.75, "f4") == 0.75
    assert echo("double", 0.75, "f8") == 0.75
    with refused(r"argument given: expected an integer from -2147483648 to 2147483647, got the float 0\.75"):
        echo("int", 0.75, "i4")


@pytest.mark.parametrize(("name", "dtype"), INTEGERS.items())
def test_integers_take_their_whole_range_and_nothing_more(echo, name, dtype):
    limits = np.iinfo(dtype)
    for value in (limits.min, limits.max, np.dtype(dtype).type(limits.max), np.int8(5), True, np.True_):
        assert echo(name, value, dtype) == value
    assert echo(name, enum.IntEnum("Choice", "one two").two, dtype) == 2
    for value in (limits.min - 1, limits.max + 1, -(2**200)):
        with refused(f"from {limits.min} to {limits.max}, got the int {value}$"):
            echo(name, value, dtype)
    for value in (1.0, np.float32(1), "1", None, 10**5000, np.ones(1, dtype), cudrv.zeros((), dtype)):
        with refused("expected an integer"):
            echo(name, value, dtype)


def test_bool_takes_only_zero_and_one(echo):
    assert [echo("bool", value, "u1") for value in (True, False, np.True_, 1, 0)] == [1, 0, 1, 1, 0]
    for value in (2, -1, 2**64, 1.0, None):
        with refused("expected a bool"):
            echo("bool", value, "u1")


@pytest.mark.parametrize(("name", "dtype"), [("__half", "f2"), ("float", "f4"), ("double", "f8")])
def test_reals_are_converted_as_numpy_does(echo, name, dtype):
    values = [0.1, -3, np.float16(1.5), np.float64(1 / 3), np.int64(7), True, Fraction(1, 4), 3e-8, 65519.0, -65520.0]
    for value in [*values, 1e300, -0.0, float("inf")]:
        with np.errstate(over="ignore"):
            assert echo(name, value, dtype).tobytes() == np.array(float(value)).astype(dtype).tobytes()
    assert np.isnan(echo(name, float("nan"), dtype))
    for value in (1j, np.complex64(1), "1.0", None, [1.0], np.ones(1), 10**400, np.timedelta64(1, "s")):
        with refused("expected a real number"):
            echo(name, value, dtype)


@pytest.mark.parametrize(
    ("value", "bits"),
    [(1, 0x3F80), (-2.5, 0xC020), (1 + 2**-8, 0x3F80), (1 + 2**-8 + 2**-40, 0x3F81), (2**-133, 1), (1e39, 0x7F80)],
)
def test_bfloat16_is_rounded_once_to_nearest_even(echo, value, bits):
    assert echo("__nv_bfloat16", value, "u2") == bits


@pytest.mark.parametrize(("name", "dtype"), [("float2", "c8"), ("double2", "c16"), ("cfloat", "c8")])
def test_complex_parameters(echo, name, dtype):
    for value in (1.5 - 2j, np.complex64(3j), 4):
        assert echo(name, value, dtype) == value
    assert echo(name, (1, 2), dtype) == 1 + 2j
    with refused("expected a complex number or a pair, got a str"):
        echo(name, "1j", dtype)


def test_struct_larger_than_the_stack_buffer(module):
    out = cudrv.zeros((), "i4")
    module.kernel("wide")(np.arange(5, 1005, dtype="i4").tobytes(), out, grid=1, block=1)
    assert out.to_host() == 5 + 1004


@pytest.mark.parametrize(("name", "taken"), POINTEES.items(), ids=POINTEES)
def test_pointer_takes_exactly_its_dtypes(address, name, taken):
    for dtype in DTYPES:
        array = cudrv.empty(48, dtype)
        if np.dtype(dtype) in map(np.dtype, taken):
            assert address(name, array) == array.ptr
        else:
            with refused(f"got ({re.escape(str(array.dtype))}|{{tag: int8 at 0, value: float64 at 8}})"):
                address(name, array)


def test_wrong_dtype_names_the_kernel_the_position_and_both_types(common):
    with pytest.raises(TypeError) as caught:
        common.kernel("axpy")(1.0, cudrv.zeros(4, "i2"), cudrv.zeros(4, "f4"), 4, threads=4)
    assert (
        str(caught.value) == "axpy(float, const float*, float*, int), argument x: expected a float32 array, got int16"
    )


def test_strided_views_are_refused_and_offset_slices_work(address):
    matrix = cudrv.empty((4, 6), "f4")
    for view in (matrix.T, matrix[:, ::2], matrix[::-1], matrix[:, :3]):
        for name in ("const float", "void"):
            with refused("strided view"):
                address(name, view)
    assert address("float", matrix[1:3]) == matrix.ptr + 24
    assert address("float", matrix[2:3, 1:4]) == matrix.ptr + 52


def test_alignment_and_whole_structs(address):
    floats, octets = cudrv.empty(16, "f4"), cudrv.empty(64, "u1")
    assert address("float4", floats[4:]) == floats.ptr + 16
    for name, view, multiple in [
        ("float4", floats[2:], 16),
        ("Padded", octets[4:20], 8),
        ("float", octets[1:5].view("f4"), 4),
    ]:
        with refused(f"address is not a multiple of {multiple}"):
            address(name, view)
    with refused("24 bytes of uint8, which is not a multiple of 16"):
        address("Padded", octets[:24])
    with refused("of 16 bytes, got .* of 9 bytes"):
        address("Padded", cudrv.empty(3, PACKED))


def test_read_only_data_needs_a_const_pointer(address):
    table = cudrv.context().table("read-only", lambda: np.ones(4, "f4"))
    pinned = cudrv.pinned_empty(4, "f4")
    pinned.flags.writeable = False
    assert address("const float", table) == address("const void", table) == table.ptr
    assert address("const float", pinned) == pinned.ctypes.data
    for array in (table, table[1:], pinned):
        for name in ("float", "void"):
            with refused("read-only"):
                address(name, array)


def test_null_raw_and_pinned_pointers(address):
    pinned = cudrv.pinned_empty((3, 4), "f4")
    assert address("float", None) == address("float", ctypes.c_void_p()) == address("float", cudrv.empty(0, "f4")) == 0
    assert address("float", ctypes.c_void_p(2**40 + 1)) == address("float", CUdeviceptr(2**40 + 1)) == 2**40 + 1
    assert address("float", pinned[1:].ravel()) == pinned.ctypes.data + 16
    for view in (np.frombuffer(pinned.data, "f4"), np.lib.stride_tricks.as_strided(pinned)):
        assert address("float", view) == pinned.ctypes.data
    for value, message in [
        (4096, "ctypes.c_void_p"),
        (np.ones(4, "f4"), "pageable"),
        (pinned.copy(), "pageable"),
        (pinned.T, "strided"),
        (pinned.view("i4"), "got int32"),
        (pinned.view(">f4"), "got >f4"),
        ([1.0], "got a list"),
    ]:
        with refused(message):
            address("float", value)
