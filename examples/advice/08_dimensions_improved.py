"""Point 8, dimension merging: the image is one flat axis.

tiletick advise examples/advice/08_dimensions_improved.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def scale_channel(x, gain, out, pixels, BLOCK: tl.constexpr):
    channel = tl.program_id(0)
    factor = tl.load(gain + channel)
    for start in range(0, pixels, BLOCK):
        pixel = start + tl.arange(0, BLOCK)
        at = channel * pixels + pixel
        tl.store(out + at, tl.load(x + at, mask=pixel < pixels) * factor, mask=pixel < pixels)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.random((24, 14, 56), np.float32)
    gain = random.random(24, np.float32)
    out = np.zeros_like(x)
    scale_channel[(24,)](x, gain, out, 14 * 56, BLOCK=1024)
    np.testing.assert_array_equal(out, x * gain[:, None, None])
