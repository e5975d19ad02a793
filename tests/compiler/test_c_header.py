"""`cudrv compile --header`."""

import ctypes
import random

import pytest

import cudrv
from cudrv.bindings._driver_table import CurrentContext
from cudrv.cli import main
from cudrv.compiler.types.c_declarations import comment
from natives import build, with_cuda_headers, with_driver

SOURCE = """
#include <cuda_fp16.h>
enum class Mode : short { off, on };
struct Node { Node* next; char tag; double weights[2][3]; float4 vectors[2]; bool set; };
struct Bits { unsigned low : 3, high : 20; };
union Either { int i; float f; };
struct Outer { char first; Node node; Mode mode; const float* const* rows; };
__global__ void fields(double* out, Outer outer, unsigned long long restrict, Bits, Either I, __half h, char c) {
  double found[] = {(double)outer.first, outer.node.weights[1][2], outer.node.vectors[1].w, (double)outer.node.set,
                    (double)outer.mode, (double)(restrict >> 60), (double)I.i, (double)h, (double)c};
  for (int i = 0; i < 9; i++) out[i] = found[i];
}
__global__ void load(double* out) { out[9] = 1; }
__global__ void load(double* out, float (*rows)[4], int k_Node) { out[10] = k_Node; }
namespace { __global__ void hidden(double* _out) { _out[11] = gridDim.y; } }
template <int N> __global__ void tile(double* out) { extern __shared__ double s[]; s[9000] = N; out[12] = s[9000]; }
__global__ void nothing() {}
__global__ void by_reference(int& x) {}
"""
CALLER = """
#include "k.h"
#include "k.h"
#include <string.h>
#ifdef __cplusplus
extern "C"
#endif
int run(double *out) {
    k_module module;
    k_config one, tall, empty, large;
    k_Outer outer; k_Bits bits; k_Either either; k_half half;
    int seven = 7; unsigned short two = 0x4000;
    memset(&one, 0, sizeof one), memset(&outer, 0, sizeof outer), memset(&bits, 0, sizeof bits);
    memcpy(either.bytes, &seven, 4), memcpy(half.bytes, &two, 2);
    one.block[0] = 1, empty = one, one.grid[0] = 1, tall = large = one, tall.grid[1] = 5, large.shared = 80000;
    outer.first = 1, outer.node.weights[1][2] = 2.5, outer.node.vectors[1].w = 3, outer.node.set = 1, outer.mode = 1;
    return k_load(&module) || k_fields(&module, one, out, outer, 0xfull << 60, bits, either, half, 'A') ||
        k_load_2(&module, one, out) || k_load_3(&module, one, out, NULL, 6) || k_hidden(&module, tall, out) ||
        k_tile_8(&module, large, out) || k_nothing(&module, one) || k_load_2(&module, empty, NULL) ||
        cuCtxSynchronize() || k_unload(&module);
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("header")
    (source := folder / "k.cu").write_text(SOURCE)
    with pytest.warns(UserWarning, match="leaves out by_reference"):
        assert main(["compile", str(source), "--arch=sm_80,sm_90", "--instance=tile<8>", f"--header={folder}/k.h"]) == 0
    (folder / "caller.c").write_text(CALLER)
    return folder


@pytest.mark.parametrize("language", ["c", "c++"])
def test_arguments_arrive_as_the_kernel_declares_them(language, folder):
    options = ["-shared", "-fPIC", "-Wextra", "-x", language, folder / "caller.c", *with_driver(folder)]
    out = cudrv.zeros(13, "f8")
    library = ctypes.CDLL(str(build(*options, output=folder / f"{language}.so", cpp=language == "c++")))
    with CurrentContext(out.context._raw):
        assert library.run(ctypes.c_void_p(out.ptr)) == 0
    assert out.to_host().tolist() == [1, 2.5, 3, 1, 1, 15, 7, 2, 65, 1, 6, 5, 8]


def test_arrays_by_value_initialiser_lists_and_names_that_could_be_confused(tmp_path):
    (tmp_path / "k.cu").write_text("""#include <cuda/std/array>
    struct Gaps { char tag; double value; short last; };
    __global__ void take(double* out, cuda::std::array<int, 3> items, Gaps gaps) {
      out[0] = items[2], out[1] = gaps.value, out[2] = gaps.last;
    }
    namespace a { __global__ void f(double* out) { out[3] = -1; } }
    __global__ void a_f(double* out) { out[3] = 4; }
    __global__ void put(double* out, int) { out[4] = -1; }
    __global__ void put(double* out, float) { out[4] = -1; }
    __global__ void put_2(double* out, float x) { out[4] = x; }""")
    assert main(["compile", str(tmp_path / "k.cu"), "--arch=sm_80", f"--header={tmp_path}/k.h"]) == 0
    (tmp_path / "caller.c").write_text("""#include "k.h"
    int run(double *out) {
        k_module m; k_config c = {.grid = {1}, .block = {1}}; int32_t items[] = {10, 20, 30};
        return k_load(&m) || k_take(&m, c, out, items, (k_Gaps){1, 2, 3}) || k_a_f(&m, c, out) ||
            k_put_2(&m, c, out, 5) || cuCtxSynchronize() || k_unload(&m);
    }""")
    built = build("-shared", "-fPIC", tmp_path / "caller.c", *with_driver(tmp_path), output=tmp_path / "caller.so")
    out = cudrv.zeros(5, "f8")
    with CurrentContext(out.context._raw):
        assert ctypes.CDLL(str(built)).run(ctypes.c_void_p(out.ptr)) == 0
    assert out.to_host().tolist() == [30, 2, 3, 4, 5]


def test_pointer_of_another_type_does_not_compile(folder):
    (folder / "wrong.c").write_text(
        '#include "k.h"\nint f(k_module *m, k_config c, float *x) { return k_load_2(m, c, x); }'
    )
    with pytest.raises(AssertionError, match="incompatible pointer type"):
        build("-c", folder / "wrong.c", *with_cuda_headers(), output=folder / "wrong.o")


def test_random_structs_have_the_c_compilers_layout(tmp_path):
    draw, types, structs, checks = random.Random(29), ["char", "short", "int", "long long", "float", "double*"], [], []
    for number in range(12):
        fields = [(draw.choice(types), f"f{at}", draw.choice(["", "", "[3]"])) for at in range(draw.randint(1, 5))]
        body = "".join(f"{kind} {name}{extent}; " for kind, name, extent in fields)
        structs.append(f"typedef struct S{number} {{ {body}}} S{number};")
        checks += [f"offsetof(S{number}, {name}) == offsetof(k_S{number}, {name})" for _, name, _ in fields]
        checks += [f"{measure}(S{number}) == {measure}(k_S{number})" for measure in ("sizeof", "_Alignof")]
        types.append(f"S{number}")
    parameters = ", ".join(f"S{number}* p{number}" for number in reversed(range(12)))
    (tmp_path / "k.cu").write_text("\n".join([*structs, f"__global__ void k({parameters}) {{}}"]))
    assert main(["compile", str(tmp_path / "k.cu"), "--arch=compute_80", "--header", str(tmp_path)]) == 0
    lines = ['#include "k.h"', *structs, *(f'_Static_assert({check}, "");' for check in checks)]
    (tmp_path / "same.c").write_text("\n".join(lines))
    assert build("-c", tmp_path / "same.c", *with_cuda_headers(), output=tmp_path / "same.o").exists()


def test_bad_requests_write_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.cu").write_text(source := "template <class T> __global__ void k(T) {}")
    for arguments, status, cause in [
        (["--header=k.h", "-o", "k.cudrv"], 1, "--instance"),
        (["--header=k.cu"], 2, "--header would overwrite the source"),
        (["--header=k.h", "-o", "./k.h"], 2, "both name"),
    ]:
        assert main(["compile", "k.cu", "--arch=sm_80", *arguments]) == status
        assert cause in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("k.cu", source)]


@pytest.mark.parametrize("name", ["a */ b", "a /* b", "a *\\\n/ b", "a *??/\n/ b", "ä\udcff"])
def test_names_stay_inside_their_comments(name, tmp_path):
    (tmp_path / "comment.c").write_text(comment(name))
    assert build("-E", "-P", "-trigraphs", tmp_path / "comment.c", output=tmp_path / "left").read_text().strip() == ""
