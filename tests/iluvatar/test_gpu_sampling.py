import numpy as np
import pytest

from tiletick.plugins import Plugins
from tiletick.sim.dtypes import F16, F32, I32
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import Site
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.tile.builder import Builder
from tiletick.sim.tile.program import TileLaunch

TARGET = Plugins().target("ivcore11")


def simulate(program, blocks, arrays, warps, **settings):
    pointers = program.body.entry.arguments
    buffers = [Buffer(n, f"a{n}", x.nbytes, Site("x"), fill=lambda x=x: x) for n, x in enumerate(arrays)]
    views = [buffer.view(pointer.dtype, ()) for buffer, pointer in zip(buffers, pointers)]
    launch = TileLaunch(program, (blocks, 1, 1), views, buffers, {"num_warps": warps})
    return TARGET.simulate(TARGET.lower(launch), Settings(**{"sample_instructions": 1000, **settings}))


def doubling(b, x, out):
    at = b.program_id() * 1024 + b.arange(1024)
    b.store(out, at, b.load(x, at) * 2.0)


def from_a_table(b, x, out):
    """Whether a row is in L1 or L2 depends on which SM ran the blocks that read it before."""
    b.store(out, b.program_id(), b.reduce(b.load(x, b.program_id() % 48 * 4096 + b.arange(4096)), "sum"))


def from_a_long_table(b, x, out):
    """It takes several waves to read once."""
    b.store(out, b.program_id(), b.reduce(b.load(x, b.program_id() % 100 * 512 + b.arange(512)), "sum"))


def periodic_work(b, x, out):
    at = b.program_id() * 1024 + b.arange(128)
    with b.loop(0, b.program_id() % 16 // 4 + 1) as loop:
        b.store(out, at + loop.index * 128, b.load(x, at + loop.index * 128))


def product(b, x, out):
    """The blocks of a wave share their operands through L2."""
    m, n = (corner * 64 + b.arange(64) for corner in (b.program_id() % 16, b.program_id() // 16))
    with b.loop(0, 256, 128, carried=[b.full((64, 64), 0, F32)]) as loop:
        k = loop.index + b.arange(128)
        left, right = b.load(x, m[:, None] * 512 + k[None, :]), b.load(x, (1 << 19) + k[:, None] * 2560 + n[None, :])
        loop.carried = [b.dot(left, right, loop.carried[0])]
    b.store(out, b.program_id(), b.reduce(b.reshape(loop.carried[0], [4096]), "sum"))


def program_of(body, dtype=F32):
    b = Builder(body.__name__)
    body(b, b.pointer("x", dtype), b.pointer("out", F32))
    return b.finish()


def both_ways(body, blocks, warps, elements, **settings):
    program = program_of(body, F16 if body is product else F32)
    arrays = [np.zeros(count, "f4") for count in (elements, 1 << 21)]
    exact, quick = (simulate(program, blocks, arrays, warps, values=False, exact=x, **settings) for x in (True, False))
    assert quick.total_cycles == pytest.approx(exact.total_cycles, rel=0.03)
    return quick, next(link.rate for link in quick.links if link.name == "issue")


@pytest.mark.parametrize(("body", "blocks", "warps"), [(doubling, 1030, 16), (product, 528, 4)])
def test_one_sm_stands_for_all_where_blocks_are_alike(body, blocks, warps):
    quick, sms = both_ways(body, blocks, warps, 1030 << 10)
    assert (sms, quick.exact) == (1, False)
    assert f"of {blocks} blocks were simulated" in quick.unchecked[-1]
    assert {0, blocks - 1} < set(quick.threads.block.tolist())


def test_only_waves_are_sampled_where_blocks_share_a_table():
    quick, sms = both_ways(from_a_table, 1000, 128, 48 << 12, sample_instructions=600)
    assert (sms, quick.exact) == (16, False)


def test_one_sm_gets_its_share_of_work_that_repeats_with_the_number_of_sms():
    quick, sms = both_ways(periodic_work, 1000, 128, 1 << 20, sample_instructions=200)
    assert (sms, quick.exact) == (1, False)


@pytest.mark.long
def test_masks_that_are_loaded_from_memory_are_weighed_too():
    def padded(b, lengths, out):
        lane = b.arange(1024)
        keep = lane < b.load(lengths, b.program_id() // 50)
        b.store(out, b.program_id() * 1024 + lane, b.full((1024,), 1, F32), mask=keep)

    lengths = np.random.default_rng(0).choice([0, 100, 1024], 24).astype("i4")
    program, arrays = program_of(padded, I32), [lengths, np.zeros(1200 << 10, "f4")]
    exact, quick = (simulate(program, 1200, arrays, 32, exact=exact) for exact in (True, False))
    assert not quick.exact
    assert quick.total_cycles == pytest.approx(exact.total_cycles, rel=0.03)


def test_no_sample_is_taken_where_waves_leave_a_table_in_l2_for_later_ones():
    arrays = [np.zeros(count, "f4") for count in (100 * 512, 400)]
    assert simulate(program_of(from_a_long_table), 400, arrays, 128, exact=False, sample_instructions=100).exact


def test_the_blocks_outside_the_sample_still_give_their_values():
    x, out = np.arange(600 << 10, dtype="f4"), np.zeros(600 << 10, "f4")
    assert not simulate(program_of(doubling), 600, [x, out], 4, exact=False).exact
    np.testing.assert_array_equal(out, x * 2)
