"""relu(a @ b) on a cube core and two vector cores. AutoSync orders each core's pipes; the hand-over is written out."""

import numpy as np

from tiletick import kit

M, K, N, STEP = 128, 1024, 128, 128

b = kit.StreamBuilder("matmul_relu", autosync=True)
left, right, out = b.pointer("a", kit.F16), b.pointer("b", kit.F16), b.pointer("c", kit.F32)

b.stream("cube")
product = b.buffer("product", [M, N], kit.F32, "L0C")
with b.loop(0, K, STEP) as loop:
    # A buffer that is made inside a loop gets ping-pong slots.
    a_tile, b_tile = b.buffer("a_tile", [M, STEP], kit.F16, "L1"), b.buffer("b_tile", [STEP, N], kit.F16, "L1")
    b.load(b.view(left, loop.index, [M, STEP], [K, 1]), a_tile)
    b.load(b.view(right, loop.index * N, [STEP, N]), b_tile)
    b.mmad(a_tile, b_tile, product, accumulate=loop.index > 0)
b.store(product, b.view(out, 0, [M, N]))
b.sync_block_set("FIX")

b.stream("vector", copies=2)
half, rows = b.view(out, b.sub_index() * (M // 2 * N), [M // 2, N]), b.buffer("rows", [M // 2, N], kit.F32)
b.sync_block_wait()
b.load(half, rows)
b.vector("vrelu", rows, out=rows)
b.store(rows, half)

random = np.random.default_rng(0)
x, y = (random.standard_normal(shape).astype(np.float16) for shape in ((M, K), (K, N)))
result = kit.simulate(b.finish(), arguments={"a": x, "b": y, "c": np.zeros((M, N), np.float32)})
np.testing.assert_allclose(result.outputs["c"], np.maximum(x.astype(np.float32) @ y.astype(np.float32), 0), atol=1e-3)
print(kit.describe(result))
