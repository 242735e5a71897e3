import numpy as np
import pytest
from library.bench import Bench, quantised

from tiletick.frontends.library import Q8_0
from tiletick.frontends.library.quantised import staged_matmul
from tiletick.sim.dtypes import F16


@pytest.mark.parametrize(
    ("kind", "m", "n", "k"),
    [("Q8_0", 3, 15400, 32), ("Q8_0", 300, 40, 1120), ("Q4_0", 1, 50, 608)],
    ids=["slabs used again", "ragged", "packed"],
)
def test_a_staged_product_agrees_with_ggufs_dequantisation(kind, m, n, k):
    bench = Bench("Ascend910B3")
    weights, values = quantised(bench, kind, (n, k))
    x = bench.random.standard_normal((m, k)).astype(np.float16)
    out = bench.device.upload(np.full((m, n), 77, np.float16))
    staged_matmul(bench.device, out, bench.device.upload(x), weights)
    bench.expect(out, x.astype(float) @ values.T)


def test_every_weight_goes_to_global_memory_and_back():
    device = Bench(values=False, figures={"l2.bandwidth": 1}).device
    staged_matmul(device, device.empty(F16, (1, 32)), device.empty(F16, (1, 1024)), device.empty(Q8_0, (32, 1024)))
    # At 1 GB/s a byte takes a nanosecond, and a weight is read as one, written as two and read as two.
    assert 5 < device.launched[0].time_us * 1e3 / (32 * 1024) < 7
