import triton
import triton.language as tl


@triton.jit
def product(a, b, c, depth, SIDE: tl.constexpr):
    down = tl.program_id(0) * SIDE + tl.arange(0, SIDE)[:, None]
    across = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[None, :]
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, depth, SIDE):
        inner = start + tl.arange(0, SIDE)
        total += tl.dot(tl.load(a + down * depth + inner[None, :]), tl.load(b + inner[:, None] * 64 + across))
    tl.store(c + down * 64 + across, total)
