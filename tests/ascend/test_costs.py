import random
from types import SimpleNamespace

import pytest

from tiletick.hw.ascend.a2.costs import Costs
from tiletick.hw.ascend.a2.costs.bursts import requests
from tiletick.hw.ascend.a2.costs.vector_unit import Call
from tiletick.hw.ascend.a2.isa import OPS
from tiletick.hw.ascend.a2.isa.libdevice import LibdeviceCall
from tiletick.hw.ascend.a2.isa.vector import VectorOp
from tiletick.plugins import Plugins
from tiletick.sim.dtypes import F16, F32, I1, I8, I16, I32, I64
from tiletick.sim.engine.thread import TargetState
from tiletick.sim.io.source import Site
from tiletick.sim.ir.arithmetic import Select
from tiletick.sim.ir.layout import Allocation, View, layout

FIGURES = Plugins().target("Ascend910B3").figures
BANK = 1 << 16
TEMPLATES = {
    name: kind for name, kind in {**OPS, LibdeviceCall.name: LibdeviceCall}.items() if issubclass(kind, VectorOp)
}


def view(space, address, shape, dtype=F32, strides=None):
    return View(Allocation("x", space, space, address, None, Site("", 0)), address, 0, layout(dtype, shape, strides))


def ub(address, shape, dtype=F32, strides=None):
    return view("UB", address, shape, dtype, strides)


def vector(costs, name, sources, outputs, attributes):
    op = TEMPLATES[name].build(Site(""), **attributes)
    return costs.expand(op.template, Call.of(sources, outputs)).cost


def finish(cost, start=0, thread=None):
    return cost.transfer(thread or SimpleNamespace(state=TargetState()), start)[1] - start


@pytest.fixture
def costs():
    return Costs(FIGURES)


@pytest.mark.parametrize(
    ("second", "target", "cycles"),
    [(0x10100, 0x20000, 86), (0x4000, 0x10000, 150), (0x10100, 0x4000, 86), (0x10100, 0x4020, 135), (0, 0, 86)],
)
def test_bank_conflicts_are_those_of_the_vendors_example(costs, second, target, cycles):
    cost = vector(costs, "vadd", [ub(0, (4096,)), ub(second, (4096,))], [ub(target, (4096,))], {})
    assert cost.busy + cost.latency == pytest.approx(cycles, abs=1)
    assert cost.note == ("bank conflict" if cycles > 86 else "")


def test_contiguous_rows_are_merged_and_padded_ones_take_a_repeat_each(costs):
    dense = vector(costs, "vabs", [ub(0, (128, 8))], [ub(BANK, (128, 8))], {})
    padded = vector(costs, "vabs", [ub(0, (128, 8), strides=(16, 1))], [ub(BANK, (128, 8))], {})
    assert (dense.busy, padded.busy, padded.note) == (16, 128 + FIGURES["vector.set_mask"], "short rows")


def test_a_partial_repeat_does_not_overlap_the_next_instruction(costs):
    whole, partial = (vector(costs, "vabs", [ub(0, (n,))], [ub(BANK, (n,))], {}) for n in (640, 600))
    assert whole.latency > 0 == partial.latency
    assert partial.busy >= whole.busy + whole.latency


@pytest.mark.parametrize(
    ("name", "dtype", "result", "attributes", "falls_back"),
    [
        ("vadd", I64, I64, {}, True),
        ("vadd", I32, I32, {}, False),
        ("vand", I64, I64, {}, False),
        ("vcmp", I32, I1, {"compare_mode": "lt"}, True),
        ("vcmp", I32, I1, {"compare_mode": "ne"}, False),
        ("vcmp", F32, I1, {"compare_mode": "lt"}, False),
        ("vmod", I32, I32, {}, True),
        ("vcumsum", F32, F32, {"cum_dims": [1]}, True),
        ("vcumsum", F32, F32, {"cum_dims": [0]}, False),
        ("vreduce", I64, I64, {"arith": "sum", "reduce_dims": [0]}, True),
        ("vreduce", I32, I32, {"arith": "max_with_index_left", "reduce_dims": [1]}, True),
        ("vreduce", F32, F32, {"arith": "max_with_index_left", "reduce_dims": [1]}, False),
    ],
)
def test_scalar_fallbacks_follow_the_compilers_rules(costs, name, dtype, result, attributes, falls_back):
    cost = vector(costs, name, [ub(0, (16, 256), dtype)], [ub(BANK, (16, 256), result)], attributes)
    assert (cost.note == "scalar loop") == falls_back
    assert (cost.busy > 10 * 4096) == falls_back
    assert cost.blocking or not falls_back


def test_a_misaligned_view_runs_on_the_scalar_unit(costs):
    assert vector(costs, "vabs", [ub(4, (512,))], [ub(BANK, (512,))], {}).note == "scalar loop"


@pytest.mark.parametrize("name", sorted(TEMPLATES))
def test_every_template_prices_any_layout_and_more_rows_cost_more(costs, name):
    rng = random.Random(name)
    for _ in range(15):
        inner = [rng.choice([1, 3, 8, 64, 200]) for _ in range(rng.randint(0, 2))]
        dtype, address = rng.choice([F16, F32, I8, I16, I32, I64]), rng.choice([0, 8, 32, 4096])
        attributes = {"permutation": list(range(len(inner) + 1)), "function": Select, "routine": "tanh"}
        attributes |= {"arith": "sum", "reduce_dims": [-1], "cum_dims": [-1], "dim": 0, "static_low": []}
        few, many = (
            vector(costs, name, [ub(address, shape, dtype)] * 2, [ub(BANK, shape, dtype)], attributes)
            for shape in ((2, *inner), (1 << 20, *inner))
        )
        assert 0 < few.busy < many.busy, (inner, dtype, address)
        assert all(isinstance(cycles, int) for cycles in few[:3])


@pytest.mark.parametrize(
    ("dtype", "hf32", "depth"), [(F16, False, 16), (I8, False, 32), (F32, True, 8), (F32, False, 4)]
)
def test_the_cube_does_the_specified_macs_a_cycle(costs, dtype, hf32, depth):
    extra = costs.mmad(64, 256, 64, dtype, hf32=hf32).busy - costs.mmad(64, 128, 64, dtype, hf32=hf32).busy
    assert extra == 4 * 4 * 128 // depth
    assert costs.mmad(17, 32, 1, dtype).busy == costs.mmad(32, 32, 16, dtype).busy


@pytest.mark.parametrize(
    ("start", "length", "count"), [(0, 4, 1), (0, 256, 1), (0, 384, 2), (0, 2048, 4), (256, 512, 2), (2, 512, 5)]
)
def test_requests_of_a_burst(start, length, count):
    assert requests(start, length) == count


def test_short_and_misaligned_rows_slow_a_load():
    def time(shape, pitch):
        cost = Costs(FIGURES).move(view("GM", 0, shape, F16, (pitch, 1)), ub(0, shape, F16))
        return finish(cost), cost.note

    (wide, none), (narrow, short), (odd, off) = time((32, 1024), 4096), time((512, 64), 4096), time((32, 1024), 4095)
    assert min(narrow, odd) > 2 * wide
    assert (none, short, off) == ("", "short bursts", "misaligned rows")


def test_a_gather_by_stride_into_dense_ub_is_a_scalar_loop(costs):
    assert costs.move(view("GM", 0, (256,), strides=(3,)), ub(0, (256,))).note == "scalar loop"
    assert costs.move(view("GM", 0, (256,), strides=(3,)), ub(0, (256,), strides=(8,))).note == "short bursts"


def test_what_was_read_or_written_is_in_l2(costs):
    first, second, near = view("GM", 0, (8192,)), view("GM", 1 << 20, (8192,)), ub(0, (8192,))
    cold = finish(costs.move(first, near))
    warm = finish(costs.move(first, near), 10**5)
    finish(costs.move(near, second), 2 * 10**5)
    assert finish(costs.move(second, near), 3 * 10**5) == warm < 0.7 * cold
    assert finish(Costs(FIGURES.overridden({"l2.warm": 1})).move(first, near)) == warm


def test_the_data_cache_serves_the_rest_of_a_line(costs):
    thread = SimpleNamespace(state=TargetState())
    times = [finish(costs.scalar_access(view("GM", at, ()), write=False), at * 1000, thread) for at in (0, 4, 64)]
    assert times[1] == FIGURES["scalar.cache_hit"] < times[2] < times[0]


def test_loads_into_l0_delay_the_next_refill_of_l1():
    def second_refill(reads):
        costs, thread = Costs(FIGURES.overridden({"l2.warm": 1})), SimpleNamespace(state=TargetState())
        refill = costs.move(view("GM", 0, (16384,)), view("L1", 0, (16384,)))
        free, _ = refill.transfer(thread, 0)
        for _ in range(reads):
            finish(costs.load_l0("L0B", 32768, F16), 1, thread)
        return finish(refill, free, thread)

    assert second_refill(1) - second_refill(0) == 258
