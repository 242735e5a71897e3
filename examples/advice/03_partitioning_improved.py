"""Point 3, core partitioning: a program for each core, with a loop over the rows.

tiletick advise examples/advice/03_partitioning_improved.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def column_sums(x, out, rows, WIDTH: tl.constexpr):
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        columns = tl.arange(0, WIDTH)
        tl.atomic_add(out + columns, tl.load(x + row * WIDTH + columns))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.random((288, 1024), np.float32)
    out = np.zeros(1024, np.float32)
    column_sums[(48,)](x, out, len(x), WIDTH=1024)
    np.testing.assert_allclose(out, x.sum(0), rtol=1e-5)
