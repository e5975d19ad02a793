"""axpy.cu in Triton."""

import triton
import triton.language as tl


@triton.jit
def axpy(a, x, y, n, block: tl.constexpr) -> None:  # noqa: ANN001
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + i, tl.load(y + i, i < n) + a * tl.load(x + i, i < n), i < n)
