"""Point 12, autotuning: the autotuner chooses the tile.

tiletick advise examples/advice/12_autotune_improved.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.autotune([triton.Config({"HEIGHT": h, "WIDTH": w}) for h in (16, 64) for w in (128, 256)], key=["rows"])
@triton.jit
def double(x, out, rows, columns, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    row = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    column = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    inside = (row < rows) & (column < columns)
    at = row * columns + column
    tl.store(out + at, tl.load(x + at, mask=inside) * 2, mask=inside)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.random((192, 512), np.float32)
    out = np.zeros_like(x)
    double[lambda tile: (triton.cdiv(192, tile["HEIGHT"]), triton.cdiv(512, tile["WIDTH"]))](x, out, *x.shape)
    np.testing.assert_array_equal(out, x * 2)
