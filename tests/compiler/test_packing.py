"""A struct has nvcc's layout, or is refused. The expected sizes are those that nvcc 13.0 gives with GCC 12."""

import pytest

import cudrv
from cudrv.bindings import nvrtc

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
        (f"struct B {{ int e; }}; struct D : B {{ int d; }}; struct {PACKED} S {{ char a; D b; int c; }};", "a base"),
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


FIELDS = "int a; double b; int c;"
TEMPLATE = "template <class T> struct __align__(4) S { int a; T b; int c; };"
UNNAMEABLE = {
    "cast": (TEMPLATE, "*o = ((S<double>*)o)[1].c;"),
    "sizeof": (TEMPLATE, "constexpr int size = sizeof(S<double>); *o = size;"),
    "shared": (TEMPLATE, "__shared__ S<double> s[2]; s[*o].c = 1; *o = s[1].c;"),
    "variable": (f"{TEMPLATE} __device__ S<double> s[2];", "*o = s[1].c;"),
    "partial": (
        f"template <class> struct S; template <class T> struct __align__(4) S<T*> {{ {FIELDS} }};",
        "*o = sizeof(S<int*>);",
    ),
    "private": (
        f"class P {{ struct __align__(4) S {{ {FIELDS} }}; public: enum {{ n = sizeof(S) }}; }};",
        "*o = P::n;",
    ),
    "hidden": (f"struct __align__(4) S {{ {FIELDS} }}; __device__ int S() {{ return sizeof(struct S); }}", "*o = S();"),
    "no name": (f"__device__ struct __align__(4) {{ {FIELDS} }} s[2];", "*o = s[1].c;"),
    "anonymous": (f"struct S {{ int i; struct __align__(4) {{ {FIELDS} }}; }};", "*o = sizeof(S);"),
    "namespace": (f"namespace {{ struct __align__(4) S {{ {FIELDS} }}; }}", "*o = sizeof(S);"),
    "twins": (
        f"namespace n {{ struct S {{ {FIELDS} }}; }} struct __align__(4) S {{ {FIELDS} }};",
        "*o = sizeof(S) + sizeof(n::S);",
    ),
    "local": (f"static __device__ int f() {{ struct __align__(4) S {{ {FIELDS} }}; return sizeof(S); }}", "*o = f();"),
    "lambda": (
        "template <class T> __device__ int f() {"
        " return [] { struct __align__(4) S { int a; T b; int c; }; return sizeof(S); }(); }",
        "*o = f<double>();",
    ),
    "macro": (
        f"__device__ int f();\n#define DEFINE(name) struct __align__(4) name {{ {FIELDS} }}",
        "DEFINE(S); *o = sizeof(S);",
    ),
}


@pytest.mark.parametrize("end", ["", MAIN], ids=["written", "whole"])
@pytest.mark.parametrize(("classes", "body"), UNNAMEABLE.values(), ids=UNNAMEABLE)
def test_a_class_is_checked_wherever_it_is_defined_and_used(classes, body, end):
    kernel = f"__global__ void k(int* o) {{ {body} }}"
    if "int i; struct" in classes and nvrtc.version() < (12, 8):
        pytest.skip("an anonymous struct needs NVRTC 12.8")
    with pytest.raises(cudrv.CompileError, match=r"k\.cu\([24]\).* field b .*lowers its alignment"):
        build(classes, kernel, end)
    assert build(classes.replace("__align__(4)", "__align__(8)"), kernel, end).log == ""


def test_each_instance_of_a_kernel_template_is_checked():
    kernel = "template <class T> __global__ void k(T* o) { *o = sizeof(S<T>); }"
    k, out = cudrv.compile(f"{TEMPLATE}\n{kernel}").kernel("k"), cudrv.zeros(1, "f4")
    k(out, grid=1, block=1)
    assert out.to_host()[0] == 12
    with pytest.raises(cudrv.CompileError, match="field b"):
        k(cudrv.zeros(1, "f8"), grid=1, block=1)


def test_functions_that_are_on_the_device_by_default_are_checked():
    source = f"{TEMPLATE} int f() {{ return sizeof(S<double>); }} __global__ void k(int* o) {{ *o = f(); }}"
    with pytest.raises(cudrv.CompileError, match="field b"):
        cudrv.compile(source, arch="sm_90", options=["-default-device"])
    assert cudrv.compile(source.replace("double", "int"), arch="sm_90", options=["-default-device"]).log == ""


def test_a_local_class_whose_packing_nvrtc_would_ignore_is_refused():
    with pytest.raises(cudrv.CompileError, match=r"k\.cu\(3\).*ignore an attribute"):
        build(f"#define P {PACKED}", "__global__ void k(int* o) { struct S { char a; int b; } P; *o = sizeof(S); }")


@pytest.mark.parametrize("use", ["alignof(S)", "sizeof(Outer)", "sizeof(Pair<char, S>)", "f({}).first"])
def test_a_lowered_alignment_that_moves_no_field_is_refused_where_it_shows(use):
    classes = "struct __align__(4) S { double b; }; struct Outer { int i; S s; };"
    classes += "template <class A, class B> struct Pair { A a; B b; };"
    classes += "\n#include <utility>\n__device__ std::pair<char, S> f(std::pair<char, S> p) { return p; }" * (
        "f({" in use
    )
    with pytest.raises(cudrv.CompileError, match="field b"):
        build(classes, f"__global__ void k(int* o) {{ *o = {use}; }}")


def test_a_class_that_cannot_be_checked_is_refused():
    kernel = "__global__ void k(int* o) { *o = sizeof(S); }"
    clash = "struct __cudrv_numbers {};"
    with pytest.raises(cudrv.CompileError, match=r"k\.cu\(2\).*with -G that checks it fails"):
        build(f"{clash} struct __align__(8) S {{ __cudrv_numbers a; int b; }};", kernel)


@pytest.mark.parametrize("attribute", ["alignas", "__align__"])
def test_aligned_vectors_are_taken(attribute):
    vector = f"template <class T, int N> struct {attribute}(sizeof(T) * N) Vec {{ T v[N]; }};"
    sizes = "o[0] = sizeof(Vec<char, 2>); o[1] = alignof(Vec<float, 4>); o[2] = sizeof(Vec<__half, 8>) + v->v[0];"
    module = cudrv.compile(f"#include <cuda_fp16.h>\n{vector} __global__ void k(int* o, Vec<int, 1>* v) {{ {sizes} }}")
    out = cudrv.zeros(3, "i4")
    module.kernel("k")(out, cudrv.zeros(1, module.dtype("Vec<int, 1>")), grid=1, block=1)
    assert (module.log, out.to_host().tolist()) == ("", [2, 16, 16])


@pytest.mark.parametrize(
    "classes",
    [
        # Each comment has what nvcc gives and NVRTC does not.
        under(4, "short : 0; char c; unsigned : 3;"),  # 4 bytes
        under(4, "short a; int c : 24; int : 0;"),  # c at bit 16
        under(16, "char c : 1; unsigned : 3;"),  # 4 bytes
        under(2, "int b __attribute__((aligned(1))); char c;"),  # 8 bytes
        "struct S { char a; int c : 7 __attribute__((aligned(2))); };",  # c at bit 32
        "struct alignas(16) A { int a; }; struct __align__(8) S { A b; int c; };",  # 32 bytes
        "struct __align__(16) S { alignas(32) int b; int d[8], c; };",  # 64 bytes
        f"template <class T> struct {PACKED} X {{ T c; struct {{ char a; int b : 3; }} d; }}; using S = X<char>;",  # 3
        f"class P {{ int p; }}; struct {PACKED} S {{ char c; P b; }};",  # 8 bytes
    ],
)
def test_rarer_differences_are_refused(classes):
    with pytest.raises(cudrv.CompileError, match=r"k\.cu\([23]\).*otherwise than nvcc"):
        build(classes, CASTS)


def test_a_class_whose_name_is_hidden_costs_no_other_its_fields():
    hidden = "struct __align__(8) T { int a; }; __device__ int T(struct T t) { return t.a; } struct S { int c; };"
    module = build(hidden, "__global__ void k(const S* s, int* o) { *o = T({s->c}); }")
    assert (module.log, module.dtype("S").names) == ("", ("c",))


def test_a_packed_bit_field_as_wide_as_its_type_arrives():
    classes = f"struct {PACKED} S {{ unsigned a : 4; unsigned char b : 8, : 8; unsigned long long c : 64; char d; }};"
    kernel = "__global__ void k(S s, unsigned char* o) { memcpy(o, &s, sizeof(S)); }"
    out = cudrv.zeros(12, "u1")
    cudrv.compile(f"{classes}\n{kernel}").kernel("k")((1, 0x32, 0xEDCBA9876543210F, 7), out, grid=1, block=1)
    assert out.to_host().tobytes().hex() == "2103f01032547698badc0e07"


SAME = [
    ("#include <complex>\n" + under(8, "int c; std::complex<float> z;"), 12),
    ("namespace my { struct float2 { float x, y; }; }\n" + under(8, "int c; my::float2 z;"), 12),
    (f"struct {PACKED} S {{ char a : 3; int : 0; char c : 2; }};", 1),
    (f"struct {PACKED} S {{ bool a : 1; short : 0; char c : 8; }};", 2),
    (f"struct {PACKED} S {{ char a; int : 0; char c; }};", 2),
    (under(2, "char a : 3; int : 0; char c : 2;"), 3),
    (f"template <class T> struct {PACKED} X {{ T a : 3; int : 0; T c : 2; }}; using S = X<char>;", 2),
    (f"struct B {{}}; struct D : B {{ int d; }}; struct {PACKED} S {{ char a; D b; int c; }};", 9),
    (f"struct H {{ __half h; }}; struct {PACKED} S {{ char c; H b; }};", 3),
    (under(1, "char c; __half b;").replace("struct", f"struct {PACKED}"), 3),
    (under(1, "char c; int (*f)(int);"), 9),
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


def test_packing_is_refused_in_a_source_that_only_nvrtc_can_read():
    kernel = "__global__ void k(int* o) { *o = sizeof(S); }"
    with pytest.raises(cudrv.CompileError, match="packs or aligns a class"):
        build(f"struct S <% char a; int b; }} {PACKED};", kernel)
    assert build("struct S <% char a; int b; };", kernel).kernel_names == ("k",)


def test_a_lowered_alignment_is_refused_where_a_librarys_class_may_hold_it():
    classes = "#include <cuda/std/utility>\nstruct __align__(4) S { double b; };"
    with pytest.raises(cudrv.CompileError, match="field b"):
        build(classes, "__global__ void k(int* o) { *o = sizeof(cuda::std::pair<char, S>); }")


@pytest.mark.parametrize("end", ["", "\n#include <iostream>\nvoid log() { std::cout << 1; }"])
@pytest.mark.parametrize("options", [[], ["-G"]], ids=str)
def test_a_linked_source_with_no_kernel_is_checked(options, end):
    def linked(classes):
        main = "__device__ int size(); __global__ void k(int* o) { *o = size(); }"
        other = f"#include <cuda_fp16.h>\n{classes}\n__device__ int size() {{ return sizeof(S); }}{end}"
        return cudrv.compile(main, link=[other], options=options, arch="sm_80")

    with pytest.raises(cudrv.CompileError, match="field b"):
        linked(f"struct {PACKED} S {{ char a; __half b; }};")
    with pytest.raises(cudrv.CompileError, match="vector_size"):
        linked("typedef float S __attribute__((vector_size(16)));")
    assert linked(f"struct {PACKED} S {{ char a; short b; }};").kernel_names == ("k",)


def test_an_input_for_a_later_link_is_checked():
    source = (
        f"#include <cuda_fp16.h>\nstruct {PACKED} S {{ char a; __half b; }}; __device__ int f() {{ return sizeof(S); }}"
    )
    with pytest.raises(cudrv.CompileError, match="field b"):
        cudrv.compile(source, options=["-rdc=true"], arch="sm_80")
