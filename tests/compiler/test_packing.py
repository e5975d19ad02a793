"""A struct has nvcc's layout, or is refused. The expected sizes are those that nvcc 13.0 gives with GCC 12."""

import pytest

import cudrv

PACKED = "__attribute__((packed))"
TAKES = "__global__ void k(const S* s, int* o) { *o = s[1].c; }"
CASTS = "__global__ void k(const char* p, int* o) { *o = ((const S*)p)[1].c; }"
MAIN = "\n#include <iostream>\nint main() { std::cout << 1; }"


def under(limit, fields):
    return f"#pragma pack(push, {limit})\nstruct S {{ {fields} }};\n#pragma pack(pop)\n"


def build(classes, kernel, end=""):
    return cudrv.compile(f"#include <cuda_fp16.h>\n{classes}\n{kernel}{end}", name="k.cu", arch="sm_90")


@pytest.mark.parametrize(
    "classes",
    [
        "struct __align__(4) Inner { double b; }; struct S { int a; Inner b; int c; };",
        "struct S { int a; long long b __attribute__((aligned(4))); int c; };",
        "typedef long long Wide __attribute__((aligned(4))); struct S { int a; Wide b; int c; };",
        "template <class T> struct __align__(4) Box { T b; int c; }; using S = Box<double>;",
        "typedef struct __align__(8) { float4 b; int c; } S;",
    ],
)
def test_a_lowered_alignment_is_refused(classes):
    with pytest.raises(cudrv.CompileError, match=r"k\.cu\(2\).* field b .*lowers its alignment"):
        build(classes, TAKES)


@pytest.mark.parametrize(("kernel", "end"), [(TAKES, ""), (CASTS, ""), (CASTS, MAIN)], ids=["takes", "casts", "whole"])
@pytest.mark.parametrize(
    ("classes", "cure"),
    [
        (under(1, "unsigned char a : 5, b : 6, c : 5;"), "crosses the end"),
        (under(8, "char a; unsigned : 2, b : 28; char c;"), "crosses the end"),
        ('_Pragma("pack(2)") typedef struct { short a : 10; short b : 10, c : 10; } S;', "crosses the end"),
        (under(8, "char a : 7; long long : 60; char b, c;"), "crosses the end"),
        (under(4, "unsigned b : 31; char c;").replace("struct", f"struct {PACKED}"), "either #pragma pack"),
        (under(1, "char a; int b __attribute__((aligned(8))); char c;"), "alignas"),
        (under(2, "char a; __align__(16) char b; char c;"), "alignas"),
        ("struct E {}; struct S { [[no_unique_address]] E b; int c; };", "no_unique_address"),
        ("struct P { int i = 0; char j; }; struct S { [[no_unique_address]] P b; char c; };", "no_unique_address"),
        (f"struct B {{}}; struct D : B {{ int d; }}; struct {PACKED} S {{ char a; D b; int c; }};", "a base"),
        (f"struct {PACKED} S {{ char a; __half b; int c; }};", "constructor"),
        (f"struct V {{ int v; __device__ V() {{}} }}; struct S {{ char a; V b[2]; int c; }} {PACKED};", "constructor"),
    ],
)
def test_packing_that_differs_is_refused(classes, cure, kernel, end):
    with pytest.raises(cudrv.CompileError, match=rf"k\.cu\([23]\).* field b .*{cure}"):
        build(classes, kernel, end)


@pytest.mark.parametrize("kernel", [CASTS, "__constant__ S s[2]; __global__ void k(int* o) { *o = s[1].c; }"])
def test_a_lowered_alignment_is_refused_outside_the_parameters(kernel):
    with pytest.raises(cudrv.CompileError, match="field b"):
        build("struct __align__(8) S { float4 b; int c; };", kernel)
    assert build("struct __align__(8) S { float2 b; int c; };", kernel).log == ""


def test_a_class_whose_name_is_hidden_costs_no_other_its_fields():
    hidden = "struct __align__(8) T { int a; }; __device__ int T(struct T t) { return t.a; } struct S { int c; };"
    module = build(hidden, "__global__ void k(const S* s, int* o) { *o = T({s->c}); }")
    assert (module.log, module.dtype("S").names) == ("", ("c",))


def test_a_packed_bit_field_whose_place_is_misreported_is_refused():
    with pytest.raises(cudrv.CompileError, match="field b"):
        build(f"struct {PACKED} S {{ unsigned a : 4; unsigned char b : 8; char c; }};", TAKES)


SAME = [
    (under(1, "unsigned char a : 4, b : 4; short c; double d;"), 11),
    (under(1, "unsigned char a : 5, : 3, b : 6; unsigned char : 0; unsigned char c : 5;"), 3),
    (under(1, "unsigned short a : 5, b : 6, c : 5;"), 2),
    (under(4, "bool a; unsigned char b : 8; char c;"), 3),
    (under(2, "char a; double b; int c;") + "struct After { char a; double b; };", 14),
    (under(1, "char c;").replace("S", "Before") + "struct S { unsigned char a : 5, b : 6, c : 5; };", 3),
    ("// #pragma pack(1)\nstruct __align__(16) S { unsigned char a : 5, b : 6, c : 5; };", 16),
    (f"struct {PACKED} Inner {{ double b; }}; struct __align__(4) S {{ int a; Inner b; int c; }};", 16),
    (f"struct {PACKED} S {{ __half a; char b; int c; char d; }};", 8),
    (f"struct S {{ int a; long long b {PACKED} __attribute__((aligned(4))); int c; }};", 16),
    (f"struct complex {{ float re, im; }}; struct {PACKED} S {{ char c; complex z; }};", 9),
    ("struct __align__(4) S { double c; };", 8),
    ("struct P { int i; }; struct S { [[no_unique_address]] P b; char c; };", 8),
    (under(1, "char a; alignas(8) int c;"), 16),
    ("struct B { double b; };\n#pragma pack(1)\nstruct A { char a; }; struct S : A, B { char c; };", 10),
]


@pytest.mark.parametrize(("classes", "size"), SAME)
def test_layouts_that_agree_are_taken(classes, size):
    assert build(classes, TAKES).dtype("S").itemsize == size


@pytest.mark.parametrize("end", ["", MAIN])
def test_a_class_that_no_kernel_uses_is_not_refused(end):
    module = build(under(1, "unsigned char a : 5, b : 6, c : 5;"), "__global__ void k(int* o) { *o = 1; }", end)
    assert module.kernel_names == ("k",)


@pytest.mark.parametrize("end", ["", MAIN])
@pytest.mark.parametrize(
    ("declaration", "attribute"),
    [
        ("typedef float V __attribute__((vector_size(16)));", "vector_size"),
        ("using V [[gnu::__vector_size__(16)]] = float;", "vector_size"),
        ("#define WITH(x) __attribute__((aligned(8), x))\nstruct V { int i WITH(mode(DI)); };", "mode"),
    ],
)
def test_an_attribute_that_resizes_is_refused_if_a_kernel_needs_the_type(declaration, attribute, end):
    with pytest.raises(cudrv.CompileError, match=rf"k\.cu\([23]\).*the attribute {attribute}"):
        build(declaration, "__global__ void k(int* o) { *o = sizeof(V); }", end)
    innocent = "__attribute__((noinline)) __device__ int mode(int i) { return i; }"
    assert build(f"{declaration}\n{innocent}", "__global__ void k(int* o) { *o = mode(1); }", end).kernel("k")
