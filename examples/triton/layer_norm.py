"""Layer norm of fp16 rows, computed in fp32, several rows at a time.

tiletick run examples/triton/layer_norm.py --target Ascend910B3
"""

import numpy as np
import triton
import triton.language as tl


@triton.heuristics({"WIDTH": lambda arguments: triton.next_power_of_2(arguments["columns"])})
@triton.jit
def layer_norm(x, gain, shift, out, rows, columns, epsilon, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    down = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    across = tl.arange(0, WIDTH)[None, :]
    inside = (down < rows) & (across < columns)
    tile = tl.load(x + down * columns + across, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, tile - tl.sum(tile, 1)[:, None] / columns, 0.0)
    deviation = tl.sqrt(tl.sum(centred * centred, 1) / columns + epsilon)
    scaled = centred / deviation[:, None] * tl.load(gain + across, mask=across < columns)
    tl.store(out + down * columns + across, scaled + tl.load(shift + across, mask=across < columns), mask=inside)


if __name__ == "__main__":
    rows, columns, height = 150, 500, 4
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, columns)).astype(np.float16)
    gain, shift = random.standard_normal((2, columns), np.float32)
    out = np.zeros_like(x)
    layer_norm[(triton.cdiv(rows, height),)](x, gain, shift, out, rows, columns, 1e-5, HEIGHT=height)
    wide = x.astype(np.float64)
    expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5) * gain + shift
    np.testing.assert_allclose(out, expected, rtol=2e-3, atol=2e-3)
    print("layer norm matches numpy")
