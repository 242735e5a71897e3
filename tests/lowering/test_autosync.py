import random

import numpy as np
import pytest
from lowering.raw_streams import LANES, Raw, ascend, axpy, faults, random_stream

from tiletick.hw.ascend.a2.isa.elementwise import VAbs, VAdd, VDiv, VExp
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import arith
from tiletick.traces.checks import check_timeline

ROOMY, TIGHT = ascend(UB=4 << 20), ascend(UB=20 * LANES * 4)


@pytest.mark.parametrize("seed", range(8))
def test_random_streams_are_ordered_and_keep_their_values(seed):
    """The reference shares no bytes between buffers, and drains every pipe before each op."""
    kernel = random_stream(random.Random(seed))
    for n, aliased, target in ((0, False, TIGHT), (3, True, TIGHT), (5, False, ROOMY), (6, False, TIGHT)):
        _, expected = kernel.run(ROOMY, n, aliased, multibuffer=False, autosync="barrier_all")
        timeline, values = kernel.run(target, n, aliased, num_stages=2 + seed % 3)
        # Some streams need more than the tight UB, and a `select` among buffers can look like a stale slot.
        assert [f.message for f in faults(timeline) if f.kind not in ("capacity", "ping-pong")] == []
        np.testing.assert_array_equal(values, expected)


def test_the_modes_trade_safety_for_time():
    graph, everywhere, off = (axpy().run(ROOMY, 8, autosync=mode)[0] for mode in ("graph", "barrier_all", "off"))
    assert faults(graph) == faults(everywhere) == []
    assert "race" in {finding.kind for finding in faults(off)}
    assert off.cycles <= graph.cycles < everywhere.cycles / 1.5


def test_inserted_sync_gets_no_notes():
    timeline, _ = axpy().run(ROOMY, 8, autosync="barrier_all")
    assert "redundant-sync" not in {finding.kind for finding in check_timeline(timeline).findings}


def test_arguments_are_ordered_only_if_they_share_a_buffer():
    (apart, _), (aliased, _) = (axpy().run(ROOMY, 8, aliased) for aliased in (False, True))
    assert not faults(aliased)
    assert apart.cycles < aliased.cycles


def test_sync_that_is_implied_is_left_out():
    k = Raw()
    first, second = k.load(k.x, 0), k.load(k.y, 0)
    k.store(k.vector(VAdd, k.vector(VExp, second), first), k.z, 0)
    k.store(first, k.y, 0)
    timeline, _ = k.run(ROOMY, 0)
    waits = [timeline.form(row).flag for row in range(len(timeline)) if timeline.form(row).name == "wait_flag"]
    assert [(flag.source, flag.target) for flag in waits] == [("MTE2", "V"), ("V", "MTE3")]
    assert not faults(timeline)


def test_more_buffers_than_ids_still_overlap():
    k = Raw()

    def body(i):
        tiles = [k.load(k.x, k.scalar(arith.AddI, i, shift)) for shift in range(12)]
        total = tiles[0]
        for tile in tiles[1:]:
            total = k.vector(VDiv, total, tile)
        k.store(total, k.z, i)

    k.loop(k.n, body)
    (double, _), (single, _) = (k.run(ROOMY, 8, multibuffer=on) for on in (True, False))
    assert faults(double) == faults(single) == []
    assert double.cycles < single.cycles


@pytest.mark.parametrize("options", [{"autosync": "yes"}, {"multibuffer": "off"}, {"num_stages": 1.5}])
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=f"the option `{next(iter(options))}`"):
        axpy().run(ROOMY, 1, **options)


def test_padding_that_is_skipped_holds_up_no_load():
    def cycles(load):
        k = Raw()
        k.loop(k.n, lambda i: k.store(k.vector(VExp, load(k, i)), k.z, i))
        timeline, _ = k.run(ROOMY, 16)
        assert not faults(timeline)
        return timeline.cycles

    plain = cycles(lambda k, i: k.load(k.x, i))
    assert cycles(lambda k, i: k.masked_load(k.x, i, k.scalar(arith.DivSI, i, 15))) < 1.1 * plain


def test_a_promise_that_iterations_do_not_alias_is_used_and_checked():
    (careful, _), (trusting, _) = (axpy().run(ROOMY, 8, True, inter_no_alias=on) for on in (False, True))
    assert not faults(trusting)
    assert trusting.cycles < careful.cycles
    k = Raw()
    k.loop(k.n, lambda i: k.store(k.vector(VAbs, k.load(k.x, 0)), k.x, 0))
    assert {finding.kind for finding in faults(k.run(ROOMY, 2, inter_no_alias=True)[0])} == {"race"}


def test_long_lived_flags_in_many_nested_loops_share_the_ids():
    k = Raw()

    def nest(depth, index):
        tiles = [k.load(k.x, index) for _ in range(2)]
        if depth:
            k.loop(k.n, lambda inner: nest(depth - 1, inner))
        k.store(k.vector(VAdd, *tiles), k.z, index)

    nest(6, 0)
    for n in (0, 2):
        assert not faults(k.run(ROOMY, n, num_stages=3)[0])
