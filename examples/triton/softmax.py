"""Row softmax, with one program for each core and a loop over the rows.

tiletick run examples/triton/softmax.py --target Ascend910B3
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def softmax(x, out, rows, columns, WIDTH: tl.constexpr):
    lanes = tl.arange(0, WIDTH)
    inside = lanes < columns
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        scores = tl.load(x + row * columns + lanes, mask=inside, other=float("-inf"))
        weights = tl.exp(scores - tl.max(scores, 0))
        tl.store(out + row * columns + lanes, weights / tl.sum(weights, 0), mask=inside)


if __name__ == "__main__":
    rows, columns = 200, 781
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    out = np.zeros_like(x)
    cores = triton.runtime.driver.active.utils.get_device_properties(0)["multiprocessor_count"]
    softmax[(min(cores, rows),)](x, out, rows, columns, WIDTH=triton.next_power_of_2(columns))
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    print("softmax matches numpy")
