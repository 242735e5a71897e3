"""Point 8, dimension merging: a loop for each axis of an image.

tiletick advise examples/advice/08_dimensions_slow.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def scale_channel(x, gain, out, height, width, BLOCK: tl.constexpr):
    channel = tl.program_id(0)
    factor = tl.load(gain + channel)
    for row in range(height):  # slow
        for start in range(0, width, BLOCK):
            column = start + tl.arange(0, BLOCK)
            at = (channel * height + row) * width + column
            tl.store(out + at, tl.load(x + at, mask=column < width) * factor, mask=column < width)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.random((24, 14, 56), np.float32)
    gain = random.random(24, np.float32)
    out = np.zeros_like(x)
    scale_channel[(24,)](x, gain, out, 14, 56, BLOCK=64)
    np.testing.assert_array_equal(out, x * gain[:, None, None])
