"""Values against numpy, and times against what the target's figures say they must be."""

from pathlib import Path

import numpy as np
import pytest
from spatial.programs import launch_of, matmul, simulate, target, tile_op

from tiletick.hw.spatial.isa.compute import ScalarLoad, ScalarStore
from tiletick.hw.spatial.isa.traffic import NocRead, NocWrite, Place
from tiletick.hw.spatial.pages import pieces_of
from tiletick.hw.spatial.streams import StreamBuilder, kernel_of
from tiletick.sim.dtypes import BF16, F32, I32
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.layout import layout
from tiletick.sim.ir.unbound import instruction
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.tile.value_ops import Dot
from tiletick.traces.analysis import Analysis
from tiletick.traces.file import Recording, load_recording, save_recording
from tiletick.traces.plots.heatmap import busiest, heat_map


def traffic(chip, transfers):
    """Runs (router, op, attributes) for each core, and then its barriers."""
    s = StreamBuilder("reader", 1)
    routers = list(dict.fromkeys(router for router, _, _ in transfers))
    s.emit(Place, routers=routers)
    for router, kind, attributes in transfers:
        with s.when(s.core.eq(routers.index(router))):
            s.emit(kind, **attributes)
    s.read_barrier()
    s.write_barrier()
    return simulate(chip, Launch(kernel_of("traffic", s), len(routers), (), ()))[0]


def loads(timeline):
    return {link.name: link.carried for link in timeline.links}


@pytest.mark.parametrize("name", ["wormhole", "blackhole", "mesh"])
def test_a_multicast_matmul_is_right_and_clean(name):
    chip = target(name)
    launch, (a, b, c) = matmul(chip, 3, 5)
    timeline, verdict = simulate(chip, launch)
    np.testing.assert_array_equal(c, a @ b)
    assert verdict.findings == []
    assert sum(size for link, size in loads(timeline).items() if "DRAM" in link) == a.nbytes + b.nbytes + c.nbytes
    assert Analysis(timeline).path.segments.end[-1] == timeline.cycles
    assert simulate(chip, matmul(chip, 3, 5)[0], values=False)[0].cycles == timeline.cycles


def test_cores_read_and_write_each_others_l1():
    chip = target("mesh")
    s = StreamBuilder("reader", 4)
    x, y = s.pointer("x", F32), s.pointer("y", F32)
    own, fetched, given = (s.buffer(name, F32, (8,), 32 * n) for n, name in enumerate(("own", "fetched", "given")))
    left, right = ((s.x + 3) % 4, 0), ((s.x + 1) % 4, 0)
    s.read(s.window(x, s.x * 8, (8,)), own)
    s.read_barrier()
    s.signal(0, right)
    s.take(0)
    s.read(own, fetched, left)
    s.read_barrier()
    s.write(fetched, given, right)
    s.signal(1, right)
    s.take(1)
    s.write(given, s.window(y, s.x, (8,), (4,)))
    s.write_barrier()
    arrays = [np.arange(32, dtype=np.float32).reshape(4, 8), np.zeros((8, 4), np.float32)]
    _, verdict = simulate(chip, launch_of(kernel_of("shift", s), 4, arrays))
    np.testing.assert_array_equal(arrays[1].T, np.roll(arrays[0], 2, 0))
    assert verdict.findings == []


def test_single_elements():
    s = StreamBuilder("reader", 4)
    x, own = s.pointer("x", I32), s.buffer("own", I32, (8,), 0)
    for source, to in (((x, 5), (own, 2)), ((own, 2), (x, 1))):
        s.emit(ScalarStore, {"value": s.op(ScalarLoad, [s.window(*source, ())], I32), "memref": s.window(*to, ())})
    array = np.arange(8, dtype=np.int32)
    _, verdict = simulate(target("mesh"), launch_of(kernel_of("elements", s), 1, [array], I32))
    assert (array.tolist(), verdict.findings) == ([0, 5, 2, 3, 4, 5, 6, 7], [])


def test_a_small_read_takes_whole_rings_on_a_one_way_torus():
    chip = target()
    times = [
        traffic(chip, [((1, 1), NocRead, {"router": far, "bytes": 32, "noc": noc})]).cycles
        for far, noc in (((2, 1), 0), ((9, 1), 1), ((1, 2), 0), ((2, 2), 0), ((8, 9), 1))
    ]
    base = chip.figures["noc.read_latency"] + 2
    assert times == [base + 9 * hops for hops in (10, 10, 12, 22, 22)]


@pytest.mark.parametrize(("topology", "routing"), [("mesh", "xy"), ("mesh", "yx"), ("torus", "xy"), ("torus", "-y+x")])
def test_routes_are_connected_and_as_short_as_the_network_allows(topology, routing):
    network = target("mesh", array__topology=topology, noc__routing=[routing]).chip.networks[0]
    random = np.random.default_rng(1)
    for _ in range(100):
        a, b = (tuple(random.integers(0, (6, 4)).tolist()) for _ in range(2))
        at, route = list(a), network.route(a, b)
        for router, way in route:
            assert router == tuple(at)
            axis = "xy".index(way[1])
            at[axis] += int(f"{way[0]}1")
            at[axis] %= (6, 4)[axis] if topology == "torus" else 99
        assert tuple(at) == b
        dx, dy = b[0] - a[0], b[1] - a[1]
        shortest = abs(dx) + abs(dy) if topology == "mesh" else min(dx % 6, -dx % 6) + min(dy % 4, -dy % 4)
        assert len(route) == (dx % 6 + -dy % 4 if "+" in routing else shortest)


def test_flows_share_a_link_and_only_that():
    chip = target("mesh")

    def write(source, to):
        return source, NocWrite, {"router": to, "bytes": 4096, "count": 64}

    alone = traffic(chip, [write((1, 0), (3, 0))]).cycles
    assert alone == pytest.approx(64 * 4096 / 32, rel=0.02)
    assert traffic(chip, [write((1, 0), (3, 0)), write((4, 0), (2, 0))]).cycles == alone
    shared = traffic(chip, [write((1, 0), (3, 0)), write((2, 0), (4, 0))])
    assert shared.cycles == pytest.approx(2 * alone, rel=0.02)
    assert Analysis(shared).bound.resource == "NoC 0 (2,0) +x"


def test_a_jam_holds_up_the_packets_behind_it_at_their_source():
    chip = target("mesh")
    jam = [(source, NocWrite, {"router": (4, 0), "bytes": 4096, "count": 32}) for source in ((1, 0), (2, 0))]
    aside = [((1, 0), NocWrite, {"router": (1, 1), "bytes": 32})]
    elsewhere = [((1, 2), NocWrite, {"router": (1, 1), "bytes": 32})]
    timeline = traffic(chip, jam + aside + elsewhere)
    small = [row for row in range(len(timeline)) if timeline.form(row).name == "write"]
    assert timeline.rows.done[small[1]] > 1.9 * 32 * 4096 / 32
    assert timeline.rows.done[small[-1]] < 100


def test_a_blocked_write_stays_on_the_links_behind_it():
    """The two flows share one link, which has room for both, and only the first goes to the slow bank."""
    flows = [((3, 0), (0, 0), 4), ((4, 0), (2, 0), 16)]
    writes = [(source, NocWrite, {"router": to, "bytes": 4096, "count": count}) for source, to, count in flows]
    roomy, tight = (
        traffic(target("mesh", dram__write_rate=2, noc__buffer=size), writes).threads.end for size in (1 << 16, 32)
    )
    assert roomy[0] == pytest.approx(tight[0], rel=0.05)
    assert roomy[1] < 1.3 * 20 * 4096 / 32 < tight[1] / 1.5


def test_a_multicast_crosses_each_link_once():
    attributes = {"router": (1, 1), "end": (4, 3), "bytes": 8192, "count": 16}
    linked = traffic(target(), [((1, 1), NocWrite, attributes)])
    assert set(loads(linked).values()) == {16 * 8192}
    assert sum(name.endswith(" in") for name in loads(linked)) == 11
    unlinked = traffic(target(), [((1, 1), NocWrite, {**attributes, "linked": False})])
    assert unlinked.cycles - linked.cycles == pytest.approx(15 * 5 * 17, abs=16)


def test_multicasts_over_one_tree_go_one_after_the_other():
    attributes = {"router": (1, 1), "end": (4, 1), "bytes": 8192, "count": 32}
    ends = traffic(target(), [((x, 1), NocWrite, attributes) for x in (1, 2, 3)]).threads.end
    assert sorted(ends) == pytest.approx([n * 32 * 8192 / 31.1 for n in (1, 2, 3)], rel=0.05)


def test_dram_is_read_faster_on_noc_0_and_written_faster_on_noc_1():
    """Nothing in the target tells the two apart but their routes."""
    chip = target()
    banks = list(chip.chip.networks[0].banks)

    def cycles(name, noc):
        turns = (banks[n % 12 :] + banks[: n % 12] for n in range(64))
        transfers = [{"router": routers, "bytes": 2048, "count": 24, "noc": noc} for routers in turns]
        return traffic(chip, [(core, name, each) for core, each in zip(chip.chip.cores, transfers)]).cycles

    assert cycles(NocRead, 1) > 1.8 * cycles(NocRead, 0)
    assert cycles(NocWrite, 0) > 1.8 * cycles(NocWrite, 1)


@pytest.mark.parametrize("tile", [0, 32])
def test_pages_hold_every_byte_of_a_view_once(tile):
    random = np.random.default_rng(2)
    for _ in range(50):
        pitch, rows, columns, row, column = random.integers((100, 2, 1, 0, 0), (300, 70, 50, 90, 50)).tolist()
        view = (
            Buffer(0, "x", None, Site("test")).view(BF16, ()).window((rows, columns), (pitch, 1), row * pitch + column)
        )
        r, c = np.mgrid[row : row + rows, column : column + columns]
        pages = r // 32 * -(-pitch // 32) + c // 32 if tile else (r * pitch + c) * 2 // 2048
        first, pieces = pieces_of(view, 2048, tile)
        found = np.bincount([first + page for page, _ in pieces], [size for _, size in pieces])
        np.testing.assert_array_equal(found, np.bincount(pages.ravel()) * 2)


def test_a_product_is_bound_by_its_fidelity_or_by_its_operands():
    units, square = target().units[0], layout(BF16, (512, 512))
    costs = {f: units.cost(Dot, [square, square], [square], f)[1] for f in ("LoFi", "HiFi2", "HiFi4")}
    assert 64 <= costs["HiFi4"].busy / 16**3 < 64 / 0.85
    assert costs["LoFi"].busy <= costs["HiFi2"].busy < costs["HiFi4"].busy
    assert (costs["LoFi"].note, costs["HiFi4"].note) == ("operand delivery", "")


def test_the_manuals_target_file(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "spatial.md").read_text()
    (file := tmp_path / "mine.toml").write_text(manual.partition("```toml\n")[2].partition("```")[0])
    chip = target(file)
    launch, (a, b, c) = matmul(chip, 4, 2)
    timeline, verdict = simulate(chip, launch)
    np.testing.assert_array_equal(c, a @ b)
    assert verdict.findings == []
    assert {link.rate for link in timeline.links if "NoC" in link.name} == {32, 64}


def test_cores_may_differ():
    chip = target(
        "mesh", cores__kinds=["0120", "0000", "0000", "0000"], matrix__flops=[2048, 0, 0], vector__lanes=[64, 64, 0]
    )
    s = StreamBuilder("compute", 4)
    a, b = s.buffer("a", F32, (32, 32), 0), s.buffer("b", F32, (32, 32), 4096)
    s.compute(None, [s.constant(1, F32)], [a])
    s.compute(tile_op(Dot, [(32, 32)] * 2, (32, 32)), [a, a], [b])
    timeline, _ = simulate(chip, Launch(kernel_of("dot", s), 3, (), ()))
    assert [timeline.pipe_name(row) for row in (1, 3, 5)] == ["MATRIX", "VECTOR", "SCALAR"]
    assert sorted(timeline.threads.end) == list(timeline.threads.end)


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({"array__topology": "ring"}, '"mesh" or "torus"'),
        ({"noc__routing": ["+x+y"]}, "needs a torus"),
        ({"noc__routing": ["xx"]}, "order of axes"),
        ({"noc__routing": []}, "order of axes"),
        ({"noc__flit": [32, 32]}, "one for each network"),
        ({"noc__flit": 0}, "at least"),
        ({"dram__banks": [[9, 0]]}, "within the 6 x 4 array"),
        ({"dram__banks": []}, "dram.banks"),
        ({"dram__read_rate": 0}, "dram.read_rate"),
        ({"issue__read": [1, 2]}, "must be a number"),
        ({"cores__columns": 5}, "at least 5 different"),
        ({"cores__kinds": ["01"]}, "4 strings of 4 digits"),
        ({"array__width": 1 << 13}, "past the limit"),
        ({"l1__capacity": "big"}, "must be a number"),
    ],
)
def test_a_bad_target_is_refused(figures, words):
    with pytest.raises(InputError, match=words):
        target("mesh", **figures)


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda s, a: s.write(a, a, (4, 0)), r"no core \(4, 0\)"),
        (lambda s, a: s.write(a, a, (1, 1)), "not among the 4"),
        (lambda s, a: s.write(a, a, (3, 0, 1, 0)), "ends before it begins"),
        (lambda s, a: s.write(a, s.window(a, 0, (4,)), (1, 0)), "cannot make"),
        (lambda s, a: s.read(a, a, (1, 0), noc=1), "no NoC 1"),
        (lambda s, a: s.wait(a, 2), "slot 2 of a"),
        (lambda s, a: s.emit(instruction("set_flag")), "not an instruction of mesh"),
    ],
)
def test_a_bad_program_is_refused_at_its_line(write, words):
    s = StreamBuilder("reader", 4)
    write(s, s.buffer("a", F32, (2, 8), 0))
    with pytest.raises(InputError, match=words) as error:
        simulate(target("mesh"), Launch(kernel_of("bad", s), 4, (), ()))
    assert f"test_machine.py:{write.__code__.co_firstlineno}" in str(error.value)


def test_the_heat_map_needs_only_the_saved_timeline(tmp_path):
    chip = target("mesh")
    timeline, _ = simulate(chip, matmul(chip, 2, 2)[0])
    save_recording(Recording([timeline], []), tmp_path / "t.npz")
    loaded = busiest(load_recording(tmp_path / "t.npz").timelines)
    assert loaded.links == timeline.links
    assert f"The busiest is {Analysis(timeline).links[0].name}," in heat_map(loaded, "svg").decode()
