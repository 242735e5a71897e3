"""What the GPU's ops across lanes come to, counted from their algorithms.

The tile is 1,024 floats on four warps. Of an element's position, the lowest two bits pick one of a thread's four
registers, the next six its lane, and the last two its warp.
"""

from typing import NamedTuple

import pytest
from timing.gpu_bench import WARPS, run, triton
from timing.tile_programs import product

from tiletick import kit

# With these figures, the counts are the digits of a step's cycles.
BARRIER, TRIP = 1000, 50_000
COUNTING = {"barrier.cycles": BARRIER, "shared.latency": TRIP, "shared.shuffle_cycles": 1, "vector.exchange": 1}


class Counts(NamedTuple):
    """For one warp."""

    vector: int
    shuffles: int = 0
    shared: int = 0
    trips: int = 0
    """Shuffles and shared accesses that each wait for the one before."""
    barriers: int = 0


def counts(probe):
    """Of the steps between the last load and the store."""
    last_load = max(number for number, step in enumerate(probe.steps) if step.name == "load")
    steps = probe.steps[last_load:]
    trips, rest = divmod(sum(step.busy for step in steps if step.pipe == "SMEM"), TRIP)
    barriers, exchanges = divmod(rest, BARRIER)
    shuffles = probe.carried["load/store"] // WARPS
    vector = sum(step.busy for step in steps if step.pipe == "ALU")
    return Counts(vector, shuffles, exchanges - shuffles, trips, barriers)


OPS = {
    # Three additions in each thread, a step for each bit of the lane, and one for each bit of the warp.
    "tl.sum(v)": Counts(3 + 6 + 2, 6 + 2, 4, 6 + 2 + 2, 2),
    "tl.argmax(v, 0)": Counts(5 * (3 + 6 + 2), 2 * (6 + 2), 2 * 4, 6 + 2 + 2, 2),
    "tl.sum(tl.reshape(v, (16, 64)), 1)": Counts(3 + 4, 4, 0, 4),
    "tl.sum(tl.reshape(v, (16, 64)), 0)": Counts(4 * 2 + 2, 4 * 2 + 2, 2 * 4 + 2, 2 + 2 + 2, 2),
    "tl.cumsum(v, 0)": Counts(2 * 4 + 2 * 6 + 4, 6, 1 + 4, 6 + 1, 1),
    "tl.cumsum(v, 0, reverse=True)": Counts(2 * 4 + 2 * 6 + 4, 3 * 6, 1 + 4, 3 * 6 + 1, 1),
    "tl.cumsum(tl.reshape(v, (16, 64)), 0)": Counts(2 * 4 + 2 * 4 * 2 + 16, 4 * 2, 4 + 16, 2 + 1, 1),
    # A bitonic network has 19 stages within threads, 33 between lanes and 3 between warps.
    "tl.sort(v)": Counts(4 * 55, 4 * 33, 2 * 4 * 3, 33 + 3, 2 * 3),
    # It sorts runs of 256 in 36 stages. Then it twice halves the tile in one stage, and merges in eight.
    "tl.topk(v, 256)": Counts(4 * 36 + (4 + 2 * 8) + (2 + 8), 4 * 21 + 2 * 6 + 6, 2 * (4 + 2 + 2 + 2), 33 + 5, 2 * 5),
    "tl.flip(v, 0)": Counts(2 * 4 * 8, 4 * 6, 2 * 4 * 2, 6 + 2, 2 * 2),
    "tl.trans(tl.reshape(v, (32, 32)))": Counts(8, 0, 8, 1, 2),
    "tl.histogram(v.to(tl.int32, bitcast=True), 128)": Counts(4 * (2 + 2) * (7 + 1), 0, 4 * 2, 2, 2),
    "tl.gather(v, at, 0)": Counts(4, 0, 4 + 4, 1, 2),
    "tle.extract_tile(v, 2, (256,))": Counts(1),
    "tle.extract_tile(v, n - 3, (256,))": Counts(2 + 2 * 4, 0, 2, 1, 2),
}


@pytest.mark.parametrize(("expression", "expected"), OPS.items(), ids=OPS)
def test_an_op_across_lanes(expression, expected):
    body = f"""
        v = tl.load(x + at)
        result = {expression}
        tl.store(out.to(tl.pointer_type(result.dtype)) + tl.zeros(result.shape, tl.int32), result)
    """
    assert counts(triton(body, COUNTING)) == expected


@pytest.mark.parametrize(("m", "n", "reads"), [(64, 64, 2 * 8 + 2 * 8), (128, 32, 16 + 4 * 4), (32, 128, 4 * 4 + 16)])
def test_each_warp_reads_the_operands_of_its_part_of_a_product_from_shared_memory(m, n, reads):
    stores = (m + n) * 64 * 2 // 4 // (WARPS * 64)
    found = counts(run(product(m, 64, n), COUNTING))
    assert (found.shared, found.trips, found.barriers) == (stores + reads, 2, 2)


def test_a_product_of_wide_integers_is_done_by_the_vector_unit():
    assert counts(run(product(32, 32, 32, kit.I32), COUNTING)).vector == 32**3 // (WARPS * 64)
