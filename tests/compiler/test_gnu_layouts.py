"""Layouts that depend on nvcc's host compiler or its headers. The values are those of nvcc 13.0 with GCC 12."""

import pytest

import cudrv

PACKED = "__attribute__((packed))"
FIELDS = "{ char a; int b; }"
MAIN = "\n#include <iostream>\nint main() { std::cout << 1; }"
both_ways = pytest.mark.parametrize("end", ["", MAIN], ids=["written", "whole"])


def build(start, value="sizeof(S)", end="", body=""):
    return cudrv.compile(f"{start}\n__global__ void k(int* o) {{ {body} *o = {value}; }}{end}", name="k.cu")


def value_of(*parts, **named):
    out = cudrv.zeros(1, "i4")
    build(*parts, **named).kernel("k")(out, grid=1, block=1)
    return out.to_host()[0]


def choice(condition, first, second=""):
    return f"#if {condition}\n{first}\n#else\n{second}\n#endif\n"


def attribute_if(condition, attribute=PACKED):
    return choice(condition, f"#define A {attribute}", "#define A")


SIZES = {
    "packed": (attribute_if("defined(__GNUC__)") + f"struct A S {FIELDS};", 5),
    "aligned": (attribute_if("defined(__NVCC__)", "__align__(16)") + f"struct A S {FIELDS};", 16),
    "two steps": (choice("__GNUC__", "#define GCC 1") + attribute_if("GCC") + f"struct A S {FIELDS};", 5),
    "pragma": (choice("defined(__GNUC__)", "#pragma pack(1)") + f"struct S {FIELDS};\n#pragma pack()", 5),
    "has attribute": (
        choice("defined(__has_attribute)", attribute_if("__has_attribute(packed)"), "#define A")
        + f"struct A S {FIELDS};",
        5,
    ),
    "gnu::packed": (attribute_if("__has_cpp_attribute(gnu::packed)", "[[gnu::packed]]") + f"struct A S {FIELDS};", 5),
    "gnu::aligned": (attribute_if("__has_cpp_attribute(gnu::aligned)", "alignas(16)") + f"struct A S {FIELDS};", 16),
    "typedef": (choice("__SIZEOF_POINTER__ == 8", "typedef long I;", "typedef int I;") + "struct S { I i[2]; };", 16),
    "length": (choice("__linux__", "enum { n = 4 };", "enum { n = 2 };") + "struct S { char a[n]; };", 4),
    "short spelling": (f"struct S {FIELDS} __attribute ((packed));", 5),
    "extension": ("struct S { char a; __extension__ union { int b; float f; }; };", 8),
    "leading": (f"__align__(16) struct S {FIELDS};", 8),
    "leading, with a name": (f"typedef __align__(16) struct {FIELDS} T; struct S {{ char a; T t; }};", 32),
    "max_align_t": ("#include <stddef.h>\nstruct S { char a; max_align_t b; };", 48),
    "biggest": ("struct S { char a; alignas(__BIGGEST_ALIGNMENT__) char b; };", 32),
    "linux": (f"#include <linux/types.h>\nstruct S {{ __u8 a; __u32 b; __be16 c; __s64 d; }} {PACKED};", 15),
}


@both_ways
@pytest.mark.parametrize(("start", "size"), SIZES.values(), ids=SIZES)
def test_a_class_has_nvccs_size(start, size, end):
    assert value_of(start, end=end) == size


def test_a_feature_test_packs_a_class_in_a_function():
    assert value_of(attribute_if("__GNUC__"), body=f"struct A S {FIELDS};") == 5


def test_a_leading_attribute_still_aligns_a_variable():
    assert value_of(f"struct S {FIELDS};", "__alignof__(s)", MAIN, "__align__(16) struct S s{1, 2};") == 16


def test_a_leading_attribute_of_an_anonymous_union_is_not_dropped():
    start = "struct S { char a; __align__(16) union { int b; float f; }; };"
    assert value_of(start) == 32
    with pytest.raises(cudrv.CompileError, match=r"k\.cu\(1\)"):
        build(start, end=MAIN)


@both_ways
def test_no_unique_address_is_reported_and_then_checked(end):
    assert value_of("", "__has_cpp_attribute(no_unique_address)", end) == 201803
    start = attribute_if("__has_cpp_attribute(no_unique_address)", "[[no_unique_address]]")
    with pytest.raises(cudrv.CompileError, match="ignores no_unique_address"):
        build(start + "struct E {}; struct S { A E e; int b; };", end=end)


@pytest.mark.parametrize(
    "start",
    [
        attribute_if("defined(__GNUC__) || defined(__CUDACC__)") + f"struct A S {FIELDS};",
        attribute_if("__GNUC__", '__attribute__((visibility("default")))') + f"struct A S {FIELDS};",
        choice("__NVCC__", f"struct Host {FIELDS};", "typedef unsigned uint;"),
    ],
)
def test_a_feature_test_that_changes_no_type_leaves_a_source_as_written(start):
    assert value_of(f"#include <stdint.h>\n{start}", "sizeof(int_fast16_t)") == 2


@pytest.mark.parametrize(("end", "values"), [("", 2408), (MAIN, 8816)], ids=["written", "whole"])
def test_the_types_that_differ_as_written(end, values):
    value = "1000 * sizeof(int_fast16_t) + 100 * sizeof(uint_fast32_t) + alignof(std::aligned_storage<12>::type)"
    assert value_of("#include <stdint.h>\n#include <type_traits>", value, end) == values


ORDERED = "struct S {\n" + choice("defined(__LITTLE_ENDIAN_BITFIELD)", "int x : 4, y : 4;", "int y : 4, x : 4;") + "};"


@both_ways
def test_bit_fields_are_in_little_endian_order(end):
    assert value_of(f"#include <asm/byteorder.h>\n{ORDERED}", "*o", end, "((S*)o)->x = 3;") == 3


REFUSED = {
    "order": (f'#include "order.h"\n{ORDERED}', r"3\).*__LITTLE_ENDIAN_BITFIELD may be defined by order\.h"),
    "word": (f'#include "compiler.h"\nstruct S {FIELDS} __packed;', r"2\).*__packed may be a macro.*compiler\.h"),
    "call": (f'#include "compiler.h"\nstruct S {FIELDS} ALIGN(16);', r"2\).*ALIGN may be a macro"),
    "pshpack": (f"#include <pshpack1.h>\nstruct S {FIELDS};\n#include <poppack.h>", r"2\).*packed by pshpack1\.h"),
    "macro": (f"#define N 2\n#pragma pack(push, N)\nstruct S {FIELDS};\n#pragma pack(pop)", r"2\).*expands no macro"),
    "library": ("#pragma pack(1)\n#include <tuple>\nusing S = std::tuple<char, int>;", r"2\).*tuple is included under"),
    "inside": ("struct S {\n#pragma pack(1)\nchar a; int b; };\n#pragma pack()", r"\d\).*not inside its braces"),
}


@both_ways
@pytest.mark.parametrize(("start", "message"), REFUSED.values(), ids=REFUSED)
def test_packing_that_cannot_be_followed_is_refused(start, message, end):
    with pytest.raises(cudrv.CompileError, match=rf"k\.cu\({message}"):
        build(start, end=end)


@pytest.mark.parametrize(
    "start",
    [
        f'#include "log.h"\nstruct S {FIELDS} settings;',
        f'#include "log.h"\nstruct S {FIELDS} CONFIG; int get() {{ return CONFIG.b; }}',
        f"#include <pshpack1.h>\nstruct Host {FIELDS};\n#include <poppack.h>\nstruct S {FIELDS};",
        f"#define N 2\n#pragma pack(push, N)\nstruct Host {FIELDS};\n#pragma pack(pop)\nstruct S {FIELDS};",
        "#include <tuple>\n#pragma pack(1)\n#include <tuple>\n#pragma pack()\nusing S = std::tuple<char, int>;",
    ],
)
def test_such_packing_is_taken_where_it_reaches_no_kernel(start):
    assert value_of(start, end=MAIN) == 8


@both_ways
def test_the_dtype_of_a_packed_instance_is_checked(end):
    module = build(f"#include <cuda_fp16.h>\ntemplate <class T> struct {PACKED} W {{ char c; T v; }};", "1", end)
    assert module.dtype("W<int>").itemsize == 5
    with pytest.raises(ValueError, match="field v otherwise than nvcc"):
        module.dtype("W<half>")
