"""Seeded random kernels that use one array, and launches of them that come near its end."""

import math
import random
from typing import NamedTuple

INDEX_TYPES = ("int", "int", "int", "unsigned", "size_t", "long long")
X, Y, Z = (f"(blockIdx.{axis} * blockDim.{axis} + threadIdx.{axis})" for axis in "xyz")


class Form(NamedTuple):
    """`code` has `@(index)` for each access. `length` gives the elements that a correct launch would have."""

    name: str
    axes: str
    code: str
    length: str


# `I` is the type of the indices; `LT` is `<`, or now and then `<=`.
COVERED = [
    Form("guarded", "n", f"I i = {X}; if (i LT n) @(i + OFFSET);", "n"),
    Form("early return", "n", f"I i = {X}; if (i >= n) return; @(i); @(i + OFFSET);", "n"),
    Form("unguarded", "n", f"I i = {X}; @(i);", "n"),
    Form("strided", "n", f"I i = {X}; if (i LT n) @(i * m + OFFSET);", "(n - 1) * m + 1"),
    Form("reversed", "n", f"I i = {X}; if (i LT n) @(n - 1 - i + OFFSET);", "n"),
    Form("interior", "n", f"I i = {X}; if (i >= ONE && i + ONE < n) {{ @(i - 1); @(i + 1); }}", "n"),
    Form("shifted", "n", f"int i = {X}; if (i LT n) @(i + shift);", "n"),
    Form("both ends", "n", f"int i = {X} + shift; if (i >= 0 && i LT n) @(i);", "n"),
    Form("pairs", "n", f"I i = 2 * {X}; if (i + ONE < n) {{ @(i); @(i + 1); }}", "n"),
    Form("one thread", "n", "if (threadIdx.x == 0) @(blockIdx.x + OFFSET);", "blocks"),
    Form("2-d", "nm", f"I x = {X}, y = {Y}; if (x LT n && y LT m) @(y * n + x + OFFSET);", "n * m"),
    Form("transposed", "nm", f"I x = {X}, y = {Y}; if (x >= n || y >= m) return; @(x * m + y);", "n * m"),
    Form("pitched", "nm", f"I x = {X}, y = {Y}; if (x LT n && y < m) @(y * (n + k) + x);", "(m - 1) * (n + k) + n"),
    Form("2-d, half guarded", "nm", f"I x = {X}, y = {Y}; if (x < n) @(y * n + x);", "n * m"),
    Form(
        "3-d",
        "nmk",
        f"I x = {X}, y = {Y}, z = {Z}; if (x < n && y LT m && z LT k) @((z * m + y) * n + x);",
        "n * m * k",
    ),
    Form("flattened", "f", f"I i = {X}; if (i LT n * m) @(i % n * m + i / n);", "n * m"),
    Form("row loop", "m", f"I y = {X}; if (y LT m) for (I x = 0; x LT n; x++) @(y * n + x);", "n * m"),
    Form("column loop", "n", f"I x = {X}; if (x < n) for (I y = 0; y LT m; y++) @(y * n + x + OFFSET);", "n * m"),
    Form("counting down", "1", "for (int i = n - ONE; i >= 0; i--) @(i + OFFSET);", "n"),
    Form("stepped loop", "1", "for (I i = k; i LT n; i += 3) @(i + OFFSET);", "n"),
    Form("fixed loop", "n", f"I i = {X}; if (i < n) for (int j = 0; j LT 4; j++) @(4 * i + j);", "4 * n"),
    Form("nested", "1", "for (I y = 0; y LT m; y++) for (I x = 0; x LT n; x++) @(y * n + x);", "n * m"),
    Form("grid-stride", "s", f"for (I i = {X}; i LT n; i += blockDim.x * gridDim.x) @(i + OFFSET);", "n"),
    Form("named stride", "s", f"I step = blockDim.x * gridDim.x; for (I i = {X}; i LT n; i += step) @(i);", "n"),
    Form("block-stride", "b", "for (I x = threadIdx.x; x LT n; x += blockDim.x) @(blockIdx.x * n + x);", "n * m"),
    Form("warp-stride", "b", "for (I x = threadIdx.x; x LT n; x += 32) @(blockIdx.x * n + x);", "n * m"),
    Form(
        "2-d grid-stride",
        "ss",
        f"for (I y = {Y}; y LT m; y += blockDim.y * gridDim.y) "
        f"for (I x = {X}; x LT n; x += blockDim.x * gridDim.x) @(y * n + x);",
        "n * m",
    ),
    Form("tiles", "n", "for (I t = 0; t < n; t += 8) if (t + threadIdx.x % 8 LT n) @(t + threadIdx.x % 8);", "n"),
]
# These try to draw a false refusal.
HARD = [
    Form("by data", "n", f"I i = {X}; if (data[i % 8]) @(i); else if (i < n) @(i);", "n"),
    Form(
        "break by data", "1", "for (I i = 0; i < n + 9; i++) { if (data[i % 8] == 0 && i > k) break; @(i); }", "k + 1"
    ),
    Form("return by data", "n", "for (I j = 0; j < m; j++) if (!data[j % 8]) return; @(n + 9);", "n"),
    Form("index from data", "n", f"I i = {X}; @(data[i % 8] * i);", "1"),
    Form("wraps to a byte", "n", f"unsigned char i = {X} + 250; @(i);", "256"),
    Form("wraps to a short", "n", f"short i = {X} + 32760; if (i >= 0) @(i - 32760);", "8"),
    Form("wraps in the guard", "n", f"unsigned i = {X}; if (i + 0xfffffff0u + k > 0xffffffe0u) @(i);", "16 - k"),
    Form("wraps in the index", "n", f"unsigned i = {X}; if (i < n) @((i + 1) * (k << 28) * 16u + i);", "n"),
    Form("wraps in a loop", "1", "for (unsigned char i = 250; i != k; i++) @(i);", "256"),
    Form("wraps down", "1", "for (unsigned i = n - 1; i < (unsigned)n; i--) @(i);", "n"),
    Form("hashed", "n", f"unsigned i = {X}; @((i + k) * 2654435761u >> 27);", "32"),
    Form("clamped", "n", f"int i = {X} + shift; @(min(max(i, 0), (int)n - ONE));", "n"),
    Form("periodic", "n", f"int i = {X} + shift; @((i % (int)n + n) % n + OFFSET);", "n"),
    Form("signed halves", "n", f"int i = {X} + shift; if (i < n) @(i / 2 + ONE);", "n // 2 + 1"),
    Form("partner", "n", f"I i = {X}; if ((i ^ k) < n && i < n) @(i ^ k);", "n"),
    Form("doubling", "n", f"I i = {X}; for (I s = 1; s < n; s *= 2) if (i + s LT n) @(i + s);", "n"),
    Form("either array", "n", f"I i = {X}; if (i < 8) (i < n ? (char*)p : (char*)data)[i] = 0;", "1"),
    Form("after a loop", "1", "I i = 0; while (i * i < n) i++; @(i);", "math.isqrt(n) + 1"),
    Form("after a count", "1", "I i = k; for (; i < n; i += 5) sum += data[i % 8]; @(i);", "n + 3"),
    Form("two exits", "1", "I i = 0; for (; i < n; i++) if (i == m) break; @(i);", "min(n, m) + 1"),
    Form(
        "triangle", "m", f"I y = {X}; if (y < m) for (I x = 0; x <= y; x++) @(y * (y + 1) / 2 + x);", "m * (m + 1) // 2"
    ),
    Form("skipping", "1", "for (I i = 0; i < n + 4; i++) { if (i % 3 || i >= n) continue; @(i); }", "n"),
    Form(
        "switch",
        "n",
        f"I i = {X}; switch (i % 4) {{ case 0: if (i < n) @(i); break; case 1: @(m); break; case 2: return; }} @(0);",
        "n",
    ),
]
ELEMENTS = {"char": 1, "short": 2, "int": 4, "long long": 8, "int2": 8, "int4": 16}


class RandomKernel(NamedTuple):
    name: str
    form: Form
    source: str
    item_size: int
    is_shared: bool


class Launch(NamedTuple):
    numbers: tuple[int, int, int, int]
    grid: tuple[int, ...]
    block: tuple[int, ...]
    nbytes: int


def kernel(rng: random.Random, form: Form, name: str) -> RandomKernel:
    element, is_shared = rng.choice(list(ELEMENTS)), rng.random() < 0.15 and "(char*)p" not in form.code
    # Threads that store the same value do not race.
    uses = ["p[i] = E{}", "sum += total(p[i])", *["atomicAdd(p + i, 1)"] * (element == "int" and not is_shared)]
    code = form.code.replace("@(", "USE(").replace("OFFSET", rng.choice(["0", "0", "0", "1", "-1"]))
    while "LT" in code or "ONE" in code:
        code = code.replace("LT", rng.choice(["<"] * 5 + ["<="]), 1).replace("ONE", rng.choice("1110"), 1)
    source = f"""
namespace {name}_types {{ using I = {rng.choice(INDEX_TYPES)}; using E = {element}; }}
#define USE(index) ({rng.choice(uses).replace("[i]", "[index]").replace("+ i", "+ (index)")})
extern "C" __global__ void {name}(void* array, int* data, {rng.choice(INDEX_TYPES)} n, int m, int k, int shift) {{
  using namespace {name}_types;
  E* p = (E*){"dynamic" if is_shared else "array"};
  int sum = 0;
  {code}
  if (sum == 12345) data[0] = 0;
}}
#undef USE
"""
    return RandomKernel(name, form, source, ELEMENTS[element], is_shared)


def source_of(kernels: list[RandomKernel]) -> str:
    return """extern __shared__ int4 dynamic[];
__device__ int total(long long value) { return value ^ value >> 32; }
__device__ int total(int2 value) { return value.x + value.y; }
__device__ int total(int4 value) { return value.x + value.y + value.z + value.w; }
""" + "".join(each.source for each in kernels)


def launch(rng: random.Random, kernel: RandomKernel) -> Launch:
    axes = kernel.form.axes
    n, m, k = rng.randint(1, rng.choice([12, 70, 300 if "s" in axes else 70])), rng.randint(1, 9), rng.randint(1, 5)
    block = [rng.choice([1, 7, 8, 32, 64] if len(axes) == 1 else [1, 3, 4, 8]) for _ in axes]
    wanted = {"n": n, "m": m, "k": k, "f": n * m, "1": 1, "s": rng.randint(1, 80), "b": m * block[0]}
    grid = [-(-wanted[axis] // size) + (rng.random() < 0.15) for axis, size in zip(axes, block, strict=True)]
    length = eval(kernel.form.length, {"n": n, "m": m, "k": k, "blocks": grid[0], "math": math})
    length += rng.choice([0, 0, 0, 0, 1, 2, -1, -1, -2, -rng.randint(0, length), rng.randint(0, length)])
    return Launch((n, m, k, rng.randint(-3, 3)), tuple(grid), tuple(block), max(length, 1) * kernel.item_size)
