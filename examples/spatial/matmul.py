"""A matrix product as most are written: one grid axis, split into tiles in groups of rows.

tiletick map examples/spatial/matmul.py --launch examples/spatial/matmul.json --target wormhole
"""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, GROUP: tl.constexpr):
    per_group = GROUP * tl.cdiv(n, COLUMNS)
    first, within = tl.program_id(0) // per_group * GROUP, tl.program_id(0) % per_group
    height = min(tl.cdiv(m, ROWS) - first, GROUP)
    down = (first + within % height) * ROWS + tl.arange(0, ROWS)[:, None]
    across = within // height * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + down % m * k + inner[None, :], mask=inner[None, :] < k, other=0.0)
        right = tl.load(b + inner[:, None] * n + across % n, mask=inner[:, None] < k, other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + down * n + across, total.to(c.dtype.element_ty), mask=(down < m) & (across < n))
