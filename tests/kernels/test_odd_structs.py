"""Structs whose debug information says less than it seems to."""

import ctypes
import dataclasses

import numpy as np
import pytest

import cudrv
from cudrv.bindings import nvrtc
from support import needs_nvrtc, python

SOURCE = """
#include <cuda/std/tuple>
#include <tuple>
struct Pos { float x, y; };
struct Shape { float r; __device__ virtual float area() const { return r; } };
struct Reordered : Pos, Shape {};
struct Shared : virtual Pos { int own; };
struct Wide { long double d; int e; };
enum class Flags : unsigned { none, top = 0x80000000u };
enum class Id : short { first };
enum class Yes : bool { no, yes };
typedef signed char Tiny;
enum class Unknown : Tiny { a };
struct Enums { Flags flags; Id id; Yes yes; Unknown unknown; };
struct Either { union { int a; float f; }; };
struct Hides : Either { int a; };
struct Gap { unsigned a : 3; unsigned : 0; unsigned b : 3; };
struct Text { char name[4]; int in; };
struct Ints { int a, b; };

#define SHOW(name, Type, ...) __global__ void name(Type s, double* out) { \\
  double values[] = {__VA_ARGS__}; \\
  for (double value : values) *out++ = value; }
using Ours = std::tuple<int, float, short>;
using Theirs = cuda::std::tuple<int, float, short>;
SHOW(ours, Ours, 1. * std::get<0>(s), std::get<1>(s), 1. * std::get<2>(s))
SHOW(theirs, Theirs, 1. * cuda::std::get<0>(s), cuda::std::get<1>(s), 1. * cuda::std::get<2>(s))
SHOW(reordered, Reordered, s.x, s.y, s.r)
SHOW(shared, Shared*, 1. * s->own)
SHOW(wide, Wide, 1. * s.e)
SHOW(enums, Enums, (double)s.flags, (double)s.id, (double)s.yes, (double)s.unknown)
SHOW(hides, Hides, 1. * s.Either::a, 1. * s.a)
SHOW(gap, Gap, 1. * s.a, 1. * s.b)
SHOW(text, Text, 1. * s.name[2], 1. * s.in)
SHOW(either, Ints, 1.)
SHOW(either, Pos, 2.)
SHOW(each, const Ints*, 1.)
SHOW(each, const Pos*, 2.)
"""


@pytest.fixture(scope="module")
def module():
    return cudrv.compile(SOURCE)


@pytest.fixture(scope="module")
def shown(module):
    def shown(name, value):
        out = cudrv.full(4, np.nan, "f8")
        module.kernel(name)(value, out, grid=1, block=1)
        return [number for number in out.to_host().tolist() if not np.isnan(number)]

    return shown


def refused(message):
    return pytest.raises(cudrv.ArgumentError, match=message)


def test_tuples_are_in_their_own_order(shown):
    assert shown("ours", (1, 2.5, 3)) == shown("theirs", (1, 2.5, 3)) == [1, 2.5, 3]


def test_reordered_bases_go_by_name_alone(shown):
    assert shown("reordered", {"x": 1, "y": 2, "r": 3}) == [1, 2, 3]
    with refused("may reorder its bases"):
        shown("reordered", (1, 2, 3))


def test_unknown_offsets_leave_the_raw_form(shown):
    assert shown("shared", cudrv.zeros(24, "u1")) == [0]
    with refused("bytes of 32 bytes"):
        shown("wide", (1.0, 3))


def test_enums_have_their_underlying_types(module, shown):
    assert shown("enums", (2**31, -1, True, 127)) == [2**31, -1, 1, 127]
    assert [module.dtype("Enums")[name] for name in ("flags", "id", "yes")] == ["u4", "i2", "?"]
    for value in ((-1, 0, 0, 0), (0, 2**15, 0, 0), (0, 0, 2, 0), (0, 0, 0, 200)):
        with refused("expected"):
            shown("enums", value)


def test_hidden_member_of_an_anonymous_union_and_a_bit_field_of_no_width(module, shown):
    assert shown("hides", {"a_": 1, "a": 2}) == shown("gap", (1, 2)) == [1, 2]
    assert module.dtype("Hides").names == ("a_", "f", "a")


def test_text_with_a_nul_and_a_field_that_python_cannot_name(shown):
    class Given(ctypes.Structure):
        _fields_ = (("name", ctypes.c_char * 4), ("in", ctypes.c_longlong))

    assert shown("text", Given.from_buffer_copy(b"a\0c\0\0\0\0\0\7".ljust(16, b"\0"))) == [ord("c"), 7]
    assert shown("text", dataclasses.make_dataclass("Given", ["name", "in_"])("abc", 7)) == [ord("c"), 7]


def test_records_choose_among_overloads(module, shown):
    for expected, name in enumerate(["Ints", "Pos"], 1):
        records = np.zeros(1, module.dtype(name))
        assert shown("either", records[0]) == shown("each", cudrv.to_device(records)) == [expected]


@pytest.mark.parametrize("start", ["", "#include <iostream>\nint main() {}\n"], ids=["kernels alone", "whole program"])
def test_an_anonymous_struct_is_never_left_out_of_a_layout(start):
    source = start + "struct S { int c; struct { int x, y; }; int d; };\n__global__ void k(int* n) { *n = sizeof(S); }"
    if nvrtc.version() < (12, 8):
        with pytest.raises(cudrv.CompileError, match=r"anonymous struct needs NVRTC 12\.8"):
            cudrv.compile(source, options=["-w"])
    else:
        cudrv.compile(source).kernel("k")(size := cudrv.zeros(1, "i4"), threads=1)
        assert size.to_host()[0] == 16


def test_bit_fields_are_the_same_for_blackwell():
    needs_nvrtc((12, 8), "Blackwell")
    source = "struct S { char a; unsigned f : 3, g : 20; long long h : 40; }; __global__ void k(S) {}"
    (entry,) = cudrv.compile(source, arch="sm_100")._program.first.entries
    assert [8 * field.offset + field.shift for field in entry.parameters[0].fields] == [0, 8, 11, 64]


def test_reading_a_layout_does_not_change_the_code_of_later_kernels(empty_cache):
    script = """import cudrv
from cudrv.bindings import nvrtc
source = "struct S { int n, a[40]; }; __global__ void k(S s, int* x) { for (int i = 0; i < s.n; i++) x[i] = s.a[i]; }"
def bare(*options):
    return nvrtc.compile(source.encode(), "k.cu", ["-arch=compute_80", "--no-cache", *options], {}, ()).ptx
before = bare()
first = cudrv.compile(source, arch="compute_80").image
print(bare() == before)
bare("-G")
print(cudrv.compile(source + " ", arch="compute_80").image.count(b".local") == first.count(b".local"))"""
    assert python("-c", script, gpu=False).stdout.split() == ["True", "True"]
