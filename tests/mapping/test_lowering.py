"""Whatever the mapping, the values are the interpreter's and the checker finds nothing."""

import random

import numpy as np
import pytest
from mapping.reuse_kernels import CASES, floats, launch_and_output, matmul_case

from tiletick.hw.spatial.lowering import mapped
from tiletick.hw.spatial.lowering.mapping import Fetch, Mapping
from tiletick.hw.spatial.lowering.outline import Outline
from tiletick.hw.spatial.mapper.file import MappingFile
from tiletick.plugins import Plugins
from tiletick.sim.dtypes import F32
from tiletick.sim.engine.settings import Settings
from tiletick.sim.ir.arith import AddF
from tiletick.sim.tile.builder import Builder
from tiletick.sim.tile.interpreter import interpret
from tiletick.sim.tile.value_ops import Dot
from tiletick.traces.checks import check_timeline

# Few cores, so that small launches have several waves, and idle cores in the last.
SMALL = Plugins().target("wormhole", {"cores.columns": 4, "cores.rows": 3})


def faults(timeline):
    return [(f.kind, f.message) for f in check_timeline(timeline, notes=False).findings if f.severity != "note"]


def random_mapping(space, rng):
    problem = space.problem
    axes = rng.choice(problem.arrangements[:1] * 3 + problem.arrangements)
    placement = rng.choice(list(space.placements_of(axes, 3, 4)))
    loads = tuple(
        Fetch(
            rng.choice(problem.sources(placement, load)) if number < 8 else "own",
            rng.randint(0, len(problem.loops(placement, load))) if number < 8 else 0,
            rng.randint(1, 3),
            rng.choice(("reader", "writer")),
        )
        for number, load in enumerate(problem.outline.loads)
    )
    return Mapping(placement, loads, rng.randint(1, 2))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", CASES)
def test_any_mapping_gives_the_right_values_and_no_finding(name, seed):
    reference, expected = launch_and_output(CASES[name]())
    interpret(reference)
    launch, found = launch_and_output(CASES[name]())
    space = SMALL.lowering.space(launch)
    mapping = random_mapping(space, random.Random(seed))
    assert faults(SMALL.simulate(mapped(space, mapping), Settings())) == [], mapping
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=str(mapping))


def test_a_grouped_program_id_is_split_into_the_tiles_it_stands_for():
    problem = SMALL.lowering.space(launch_and_output(matmul_case())[0]).problem
    axes = problem.arrangements[0]
    by_size = {size: axis for axis, size in axes.sizes.items()}
    assert sorted(by_size) == [5, 7]
    assert [axes.ignored[load] for load in problem.outline.loads] == [{by_size[5]}, {by_size[7]}, {by_size[7]}]


def test_a_while_that_does_not_depend_on_memory_is_followed():
    axes = SMALL.lowering.space(launch_and_output(CASES["counted_down"]())[0]).problem.arrangements[0]
    assert (axes.sizes, *axes.ignored.values()) == ({"group": 3, "rest": 7}, {"rest"})


def test_a_product_that_is_added_accumulates_in_the_matrix_unit():
    b = Builder("sum")
    x, lanes = b.pointer("x", F32), b.arange(32)[:, None] * 32 + b.arange(32)[None, :]
    tile = b.load(x, lanes)
    b.store(x, lanes, tile + b.dot(tile, tile))
    arithmetic = [op for op in Outline(b.finish()).around if isinstance(op, (Dot, AddF))]
    assert [type(op) for op in arithmetic] == [Dot]
    assert arithmetic[0].accumulator


def test_dram_traffic_is_what_the_mapping_implies():
    space = SMALL.lowering.space(launch_and_output(matmul_case(192, 256, 64, 32))[0])
    loads = {"a": {"source": "row", "hoist": 2}, "b": {"source": "column"}, "bias": {"source": "column"}}
    given = {"format": 1, "kernel": "", "rows": {"i": 3}, "columns": {"j": 4}, "waves": ["i", "j"], "loads": loads}
    moved = [
        SMALL.simulate(mapped(space, mapping), Settings(values=False)).remarks[0].figures["dram_bytes"]
        for mapping in (space.baseline, MappingFile(given).mapping(space))
    ]
    assert moved[0] == 4 * (48 * (2 * 32 * 64 + 32) + 192 * 256)
    assert moved[1] == 4 * (192 * 64 + 2 * (64 * 256 + 256) + 192 * 256)  # a once; b and bias once for each wave of i


def test_a_read_past_the_end_is_a_bounds_finding_at_its_line():
    kernel, arguments, grid, tile = matmul_case()
    arguments[2] = floats(39, 70)
    launch, _ = launch_and_output((kernel, arguments, grid, tile))
    (finding,) = check_timeline(SMALL.simulate(SMALL.lower(launch), Settings()), notes=False).findings
    assert finding.kind == "bounds"
    site = finding.labels[0].site
    assert "right = tl.load(b" in launch.program.sources[site.file].split("\n")[site.line - 1]


def sampled_and_exact(target, launch):
    settings = (Settings(values=False, exact=exact, sample_instructions=500) for exact in (False, True))
    sampled, whole = (target.simulate(launch, each) for each in settings)
    assert sampled.total_cycles == pytest.approx(whole.cycles, rel=0.03)
    assert sampled.remarks[0].figures["dram_bytes"] == pytest.approx(whole.remarks[0].figures["dram_bytes"], rel=0.01)
    return sampled, whole


@pytest.mark.parametrize(("shape", "hoist"), [((1024, 768, 64), 0), ((3072, 256, 64), 2)])
def test_the_shortcut_over_waves_is_declared_and_close(shape, hoist):
    target = Plugins().target("wormhole", {"cores.columns": 2, "cores.rows": 2, "matrix.flops": 512})
    space = target.lowering.space(launch_and_output(matmul_case(*shape, 64))[0])
    loads = {"a": {"source": "row", "hoist": hoist}, "b": {"source": "column"}, "bias": {"source": "column"}}
    given = {"format": 1, "kernel": "", "rows": {"i": 2}, "columns": {"j": 2}, "waves": ["i", "j"], "loads": loads}
    sampled, whole = sampled_and_exact(target, mapped(space, MappingFile(given).mapping(space)))
    assert not sampled.exact
    assert "waves were simulated" in sampled.unchecked[-1]
    assert len(sampled) < len(whole) / 2
    assert faults(sampled) == []


def test_the_shortcut_stays_close_when_contention_makes_the_pace_unsteady():
    space = SMALL.lowering.space(launch_and_output(matmul_case(384, 256, 64, 32))[0])
    sampled_and_exact(SMALL, mapped(space, space.baseline))
