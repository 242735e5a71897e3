import numpy as np
import pytest
from library.bench import Bench, quantised

from tiletick.frontends.library import Q8_0
from tiletick.frontends.library.quantised import staged_matmul
from tiletick.sim.dtypes import F16

ONE_CORE = {"cores.cube": 1, "cores.vector": 2}


@pytest.mark.parametrize(
    ("kind", "m", "n", "k", "figures"),
    [("Q8_0", 3, 1100, 32, ONE_CORE), ("Q8_0", 300, 40, 1120, None), ("Q4_0", 1, 50, 608, None)],
    ids=["slabs used again", "ragged", "packed"],
)
def test_a_staged_product_agrees_with_ggufs_dequantisation(kind, m, n, k, figures):
    bench = Bench(figures=figures)
    weights, values = quantised(bench, kind, (n, k))
    x = bench.random.standard_normal((m, k)).astype(np.float16)
    out = bench.device.upload(np.full((m, n), 77, np.float16))
    staged_matmul(bench.device, out, bench.device.upload(x), weights)
    bench.expect(out, x.astype(float) @ values.T)


def test_every_weight_goes_to_global_memory_and_back():
    def time_us(bandwidth):
        device = Bench(values=False, figures={**ONE_CORE, "l2.bandwidth": bandwidth}).device
        out, x = device.empty(F16, (1, 256)), device.empty(F16, (1, 1024))
        staged_matmul(device, out, x, device.empty(Q8_0, (256, 1024)))
        return device.launched[0].time_us

    # At 1 GB/s a byte takes a nanosecond, and a weight is read as one, written as two and read as two.
    assert time_us(1) > 5 * 256 * 1024 / 1e3
