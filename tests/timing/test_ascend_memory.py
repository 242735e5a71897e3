"""Ascend's DMA engines, L2 and HBM."""

from math import exp

import pytest
from timing.ascend_bench import (
    HBM_LATENCY,
    L2_LATENCY,
    PLENTY,
    RATE,
    STORE_LATENCY,
    WARM,
    library_call,
    loads,
    product,
    run,
    single_op,
    stores,
    tiles,
    ub,
)

from tiletick import kit

TILE = 4096
REQUEST = 512
"""The most bytes of one request to L2."""
# L2 is replaced a sixteenth at a time, so this one keeps 16 tiles.
SMALL_L2 = {"l2.capacity": 16 * TILE}


def tile_offsets(count):
    return range(0, count * TILE, TILE)


def rows(count, length, pitch, offset=0):
    def program(b):
        b.load(b.view(b.pointer("x", kit.I8), offset, [count, length], [pitch, 1]), ub(b, [count, length], kit.I8))

    return program


@pytest.mark.parametrize("rate", [64, 128])
def test_a_load_that_hits_streams_at_its_rate_and_lands_after_l2s_latency(rate):
    load = run(loads(TILE), WARM | {"dma.load.rate": rate}).one()
    assert (load.busy, load.latency) == (TILE // rate, L2_LATENCY)


@pytest.mark.parametrize("rate", [32, 64])
def test_a_load_that_misses_streams_at_the_miss_rate_and_lands_after_hbms_latency(rate):
    load = run(loads(TILE), {"dma.load.miss_rate": rate}).one()
    assert (load.busy, load.latency) == (TILE // rate, HBM_LATENCY)


def test_a_load_that_half_misses_is_half_way_between():
    _, load = run(loads(TILE, [0, TILE // 2]), {"dma.load.miss_rate": 32}).steps
    assert load.busy == (TILE // RATE + TILE // 32) // 2
    assert load.latency == (L2_LATENCY + HBM_LATENCY) // 2


@pytest.mark.parametrize(("bypass", "latency"), [(0, L2_LATENCY), (1, HBM_LATENCY)])
def test_l2_keeps_what_was_read_unless_reads_bypass_it(bypass, latency):
    assert run(loads(TILE, [0, 0]), {"l2.reads_bypass": bypass}).steps[1].latency == latency


@pytest.mark.parametrize(("others", "latency"), [(15, L2_LATENCY), (16, HBM_LATENCY)])
def test_l2_drops_a_tile_once_its_capacity_has_come_in_after_it(others, latency):
    assert run(loads(TILE, [*tile_offsets(1 + others), 0]), SMALL_L2).steps[-1].latency == latency


def test_a_warm_l2_holds_as_much_as_its_capacity():
    latencies = [step.latency for step in run(loads(TILE, tile_offsets(18)), SMALL_L2 | WARM).steps]
    assert latencies == [L2_LATENCY] * 16 + [HBM_LATENCY] * 2


@pytest.mark.parametrize(("offset", "size", "fetched"), [(0, 32, 128), (0, 128, 128), (96, 64, 256), (0, 160, 256)])
def test_hbm_is_read_in_sectors_of_128_bytes(offset, size, fetched):
    assert run(loads(size, [offset])).carried == {"L2": size, "HBM": fetched}


def test_only_the_sectors_of_a_strided_tile_are_fetched():
    assert run(rows(4, 128, 1024)).carried["HBM"] == 4 * 128


@pytest.mark.parametrize(("interval", "busy"), [(31, 32), (32, 32), (33, 33)])
def test_a_transfer_takes_at_least_the_issue_interval(interval, busy):
    assert run(loads(TILE), WARM | {"dma.load.issue_interval": interval}).one().busy == busy


@pytest.mark.parametrize(("warm", "latency"), [(1, L2_LATENCY), (0, HBM_LATENCY)])
def test_requests_in_flight_bound_a_load_by_the_round_trip(warm, latency):
    load = run(loads(TILE), {"l2.warm": warm, "dma.load.requests_in_flight": 4}).one()
    assert load.busy == TILE // REQUEST * latency // 4


@pytest.mark.parametrize(
    ("offset", "length", "requests"),
    [(0, 32, 1), (0, 512, 1), (0, 384, 2), (0, 160, 2), (384, 256, 2), (0, 1024, 2), (8, 512, 5)],
)
def test_a_request_is_one_two_or_four_sectors_of_a_line(offset, length, requests):
    load = run(rows(6, length, 2048, offset), WARM | {"dma.load.requests_in_flight": 1}).one()
    assert load.busy == 6 * requests * L2_LATENCY


def test_rows_that_lie_differently_in_their_lines_take_different_numbers_of_requests():
    # The rows start at 0, 384, 768 and 1152, so only the second crosses a line.
    load = run(rows(4, 256, 384), WARM | {"dma.load.requests_in_flight": 1}).one()
    assert load.busy == 5 * L2_LATENCY


def test_a_tile_of_three_axes_takes_an_instruction_for_each_step_of_the_shorter_outer_one():
    def program(b):
        b.load(b.view(b.pointer("x", kit.I8), 0, [3, 5, 32], [4096, 64, 1]), ub(b, [3, 5, 32], kit.I8))

    assert run(program, WARM | {"dma.load.issue_interval": 100}).one().busy == 3 * 100


def test_a_transfer_takes_the_dispatcher_its_cycles():
    first, second = run(loads(TILE, [0, 0]), {"dma.dispatch": 6}).steps
    slower = run(loads(TILE, [0, 0]), {"dma.dispatch": 16}).steps
    assert [step.issue for step in slower] == [first.issue + 10, second.issue + 20]


@pytest.mark.parametrize(("link", "warm"), [("l2", 1), ("hbm", 0)])
def test_cores_share_the_bandwidth(link, warm):
    first, second = run(loads(TILE, per_block=TILE), {f"{link}.bandwidth": 16, "l2.warm": warm}, grid=2).steps
    assert (first.busy, second.busy) == (TILE // 16, 2 * TILE // 16)


def test_bandwidth_is_by_the_second_and_not_by_the_cycle():
    assert run(loads(TILE), {"hbm.bandwidth": 16, "clock_mhz": 2000}).one().busy == 2 * TILE // 16


def test_a_short_request_takes_as_much_of_l2_as_a_whole_line():
    assert run(rows(8, 32, 1024), WARM | {"l2.bandwidth": 16}).one().busy == 8 * REQUEST // 16


@pytest.mark.parametrize("more", [0, 400])
def test_hbms_latency_grows_with_its_load_up_to_a_full_one(more):
    # The load is taken over 2,000 cycles. Each of these transfers is a quarter of what HBM carries in that time.
    figures = {"hbm.bandwidth": 8.192, "hbm.load_latency": more}
    steps = run(loads(TILE, per_block=TILE), figures, grid=7).steps
    expected = [HBM_LATENCY + more * min(quarters, 4) / 4 for quarters in range(7)]
    assert [step.latency for step in steps] == pytest.approx(expected, abs=1)


def test_hbms_load_fades_with_time():
    figures = {"hbm.bandwidth": 8.192, "hbm.load_latency": 4000, "launch.vector_interval": 2000}
    _, later = run(loads(TILE, per_block=TILE), figures, grid=2).steps
    assert later.latency == HBM_LATENCY + int(4000 / 4 * exp(-1))


@pytest.mark.parametrize(("readers", "cost"), [(2, 3), (3, 3), (3, 1)])
def test_reads_of_one_address_cost_more_past_so_many_readers(readers, cost):
    figures = WARM | {"l2.bandwidth": 16, "l2.same_address_readers": readers, "l2.same_address_cost": cost}
    steps = run(loads(TILE), figures, grid=4).steps
    turns = [1] * readers + [cost] * (4 - readers)
    assert [step.busy for step in steps] == [sum(turns[: count + 1]) * TILE // 16 for count in range(4)]


@pytest.mark.parametrize(("late", "cost"), [(0, 3), (1, 1)])
def test_readers_of_one_address_count_only_while_their_reads_overlap(late, cost):
    alone = TILE // 16
    figures = WARM | {"l2.bandwidth": 16, "l2.same_address_readers": 1, "l2.same_address_cost": 3}
    _, second = run(loads(TILE), figures | {"launch.vector_interval": alone + L2_LATENCY + late}, grid=2).steps
    assert second.busy == cost * alone


@pytest.mark.parametrize("rate", [32, 64])
def test_a_store_drains_at_its_rate(rate):
    store = run(stores(TILE), {"dma.store.rate": rate, "dma.store.buffer_rate": rate}).one()
    assert (store.busy, store.latency) == (TILE // rate, STORE_LATENCY)


@pytest.mark.parametrize(("rate", "latency"), [(64, STORE_LATENCY - 32), (16, 0)])
def test_a_store_is_done_sooner_by_what_the_write_buffer_takes_ahead(rate, latency):
    assert run(stores(TILE), {"dma.store.rate": rate, "dma.store.buffer_rate": 128}).one().latency == latency


def test_a_store_is_bound_by_its_requests_in_flight_and_by_l2():
    assert run(stores(TILE), {"dma.store.requests_in_flight": 4}).one().busy == TILE // REQUEST * L2_LATENCY // 4
    assert run(stores(TILE), {"l2.bandwidth": 16}).one().busy == TILE // 16


@pytest.mark.parametrize("latency", [0, 60])
def test_only_a_store_that_misses_waits_for_l2_to_allocate(latency):
    missing, hitting = run(stores(TILE, [0, 0]), {"l2.allocate_latency": latency}).steps
    assert (missing.latency, hitting.latency) == (STORE_LATENCY + latency, STORE_LATENCY)


def test_a_store_into_a_warm_l2_allocates_nothing():
    assert run(stores(TILE), WARM | {"l2.allocate_latency": 60}).one().latency == STORE_LATENCY


@pytest.mark.parametrize(("count", "written_back"), [(16, 0), (17, 1), (20, 4)])
def test_only_what_overflows_l2_is_written_back(count, written_back):
    assert run(stores(TILE, tile_offsets(count)), SMALL_L2).carried["HBM"] == written_back * TILE


@pytest.mark.parametrize(("slack", "busy"), [(0, 1024), (300, 724), (991, 33), (992, 32), (2000, 32)])
def test_a_store_waits_for_a_write_back_that_lags_by_more_than_the_slack(slack, busy):
    figures = SMALL_L2 | {"hbm.bandwidth": 4, "hbm.write_back_slack": slack}
    *_, fitting, overflowing = run(stores(TILE, tile_offsets(17)), figures).steps
    assert (fitting.busy, overflowing.busy) == (TILE // RATE, busy)


@pytest.mark.parametrize("turnaround", [0, 1, 3])
def test_hbm_loses_time_on_a_write_back_by_the_share_of_reads(turnaround):
    def program(b):
        stores(TILE, tile_offsets(16))(b)
        b.pipe_barrier("ALL")
        b.load(b.view(b.pointer("y", kit.I8), 0, [TILE]), ub(b, [TILE], kit.I8))

    load = run(program, SMALL_L2 | {"hbm.bandwidth": 4, "hbm.turnaround": turnaround}).one("load")
    assert load.busy == (TILE + TILE * (1 + turnaround / 2)) / 4


def test_a_strided_load_into_dense_ub_is_a_loop_on_the_scalar_unit():
    def program(b):
        b.load(b.view(b.pointer("x", kit.F32), 0, [64], [2]), ub(b, [64]))
        b.set_flag("V", "MTE3")

    figures = {"scalar.cache_hit": 5, "scalar.ub_store": 7, "scalar.loop": 2, "scalar.cache_line": 64}
    load, after = run(program, WARM | figures).steps
    lines, sectors = 8, 4
    assert (load.busy, load.latency) == (64 * (5 + 7 + 2) + lines * L2_LATENCY, 0)
    assert after.issue == load.end + 1
    assert run(program, figures).steps[0].busy == load.busy + sectors * (HBM_LATENCY - L2_LATENCY)


@pytest.mark.parametrize(("figures", "busy"), [({"rate": 64, "miss_rate": 64}, 64), ({"miss_rate": 16}, 256)])
def test_loads_into_l1_have_figures_of_their_own(figures, busy):
    first, _ = run(product(), {f"dma.to_l1.{key}": value for key, value in figures.items()}).all("nd2nz")
    assert (first.busy, first.latency) == (busy, HBM_LATENCY)


def test_fixpipe_has_figures_of_its_own():
    figures = {"dma.fixpipe.rate": 32, "dma.fixpipe.buffer_rate": 32, "dma.fixpipe.latency": 77}
    store = run(product(), figures).one("fixpipe")
    assert (store.busy, store.latency) == (32 * 48 * 4 // 32, 77)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_loads_into_l0_take_l1s_port_from_the_next_refill(share):
    figures = WARM | {"mte1.port_share": share, "mte1.L0A.rate": 256, "mte1.L0A.overhead": 4, "dma.to_l1.rate": 32}
    probe = run(product(), figures | {"mte1.L0B.rate": 128, "mte1.L0B.overhead": 2})
    first, second = probe.all("nd2nz")
    taken = [probe.one("load_L0A"), probe.one("load_L0B")]
    assert all(first.start < step.start < first.end for step in taken)
    assert second.busy == 64 * 48 * 2 // 32 + share * sum(step.busy for step in taken)
    assert second.latency == L2_LATENCY


def test_a_strided_tile_hits_in_the_sectors_that_it_brought():
    def program(b):
        x = b.pointer("x", kit.I8)
        for offset, length, pitch in ((0, 128, 256), (0, 128, 256), (128, 128, 256), (0, 128, 128), (0, 128, 128)):
            b.load(b.view(x, offset, [4, length], [pitch, 1]), ub(b, [4, length], kit.I8))

    latencies = [step.latency for step in run(program).steps]
    assert latencies == [HBM_LATENCY, L2_LATENCY, HBM_LATENCY, L2_LATENCY, L2_LATENCY]


SCALAR = WARM | {"scalar.cache_hit": 5, "scalar.ub_store": 7, "scalar.ub_load": 11, "scalar.loop": 2}
SCALAR |= {"scalar.multiply": 3, "scalar.cache_line": 64, "flags.latency": 4, "dma.dispatch": 6}


@pytest.mark.parametrize(
    ("op", "busy", "latency"),
    [
        # Five elements lie before the block boundary. DMA moves the rest in a cycle.
        ("load ins(gm:133xf32) outs(133xf32+3)", 5 * (5 + 7 + 2) + L2_LATENCY + 2 * 4 + 1, L2_LATENCY),
        ("store ins(133xf32+3) outs(gm:133xf32)", 5 * (5 + 11 + 2) + L2_LATENCY + 2 * 4 + 1, STORE_LATENCY),
        # A store flushes the cache after the head of each row.
        ("store ins(2x133xf32[136 1]+3) outs(gm:2x133xf32[256 1])", 2 * (5 * 18 + L2_LATENCY + 8) + 1, STORE_LATENCY),
        ("load ins(gm:2x133xf32[256 1]) outs(2x133xf32[136 1]+3)", 2 * (5 * 14 + L2_LATENCY) + 8 + 1, L2_LATENCY),
        ("load ins(gm:5xf32) outs(5xf32+3)", 5 * (5 + 7 + 2) + L2_LATENCY, 0),
        ("load ins(gm:16xf32) outs(16xf32[8]+3)", 16 * (5 + 7 + 2) + L2_LATENCY, 0),
    ],
)
def test_the_scalar_unit_moves_what_lies_before_a_block_boundary_of_ub(op, busy, latency):
    quick = dict.fromkeys(["dma.load.rate", "dma.store.rate", "dma.store.buffer_rate"], PLENTY)
    step = single_op(op, SCALAR | quick).one()
    assert (step.busy, step.latency) == (busy, latency)


def test_elements_that_are_spread_over_blocks_take_a_request_each():
    figures = WARM | {"dma.load.requests_in_flight": 1}
    assert single_op("load ins(gm:16xf32[7]) outs(16xf32[8])", figures).one().busy == 16 * L2_LATENCY


@pytest.mark.parametrize(
    ("length", "offset", "note"), [(512, 0, ""), (32, 0, "short bursts"), (512, 8, "misaligned rows")]
)
def test_a_transfer_with_many_more_requests_than_lines_says_why(length, offset, note):
    probe = run(rows(16, length, 2048, offset))
    assert probe.note(probe.one()) == note


def looked_up(width):
    """Loads eight rows of `width` elements, at offsets that were loaded themselves and come to 0."""

    def program(b):
        starts = b.load(b.pointer("starts", kit.I32), b.arange(8)) >> 20
        lanes = b.arange(8)[:, None] * width + b.arange(width)[None, :] if width > 1 else b.arange(8)
        at = starts[:, None] + b.arange(width)[None, :] if width > 1 else starts
        b.store(b.pointer("out", kit.F32), lanes, b.load(b.pointer("x", kit.F32), at))

    return program


@pytest.mark.parametrize("warm", [1, 0])
def test_a_gather_of_elements_is_a_scalar_loop(warm):
    address, miss = 11 + 3 + 2, 0 if warm else HBM_LATENCY - L2_LATENCY
    step = tiles(looked_up(1), SCALAR | {"l2.warm": warm}).one("gather")
    assert step.duration == 8 * (address + 5 + 7) + L2_LATENCY + miss + (0 if warm else HBM_LATENCY)


def test_a_gather_of_rows_waits_for_each_transfer_in_turn():
    address = 11 + 3 + 2
    assert tiles(looked_up(32), SCALAR).one("gather").duration == 8 * (address + 6 + 128 // RATE + L2_LATENCY)


@pytest.mark.parametrize(("share", "warm", "through_hbm"), [(0, 0, 3), (0.25, 0, 1.5), (0.5, 0, 0), (0, 1, 0)])
def test_a_library_call_finds_its_share_of_activations_in_a_full_l2_and_writes_back_the_rest(share, warm, through_hbm):
    size = 8192 * 2
    figures = {"l2.capacity": 6 * size, "library.cached_share": share, "l2.warm": warm}
    assert library_call("Add", "8192;8192", "8192", figures).carried["HBM"] == through_hbm * size


def test_each_row_of_a_gather_that_misses_waits_for_hbm():
    address = 11 + 3 + 2
    step = tiles(looked_up(32), SCALAR | {"l2.warm": 0}).one("gather")
    assert step.busy == 8 * (address + 6 + 128 // RATE + HBM_LATENCY)


@pytest.mark.parametrize(("pitch", "instructions"), [(65534, 1), (65535, 2)])
def test_a_load_into_l1_takes_an_instruction_for_each_row_if_they_are_too_far_apart(pitch, instructions):
    def program(b):
        b.stream("cube")
        b.load(b.view(b.pointer("x", kit.F16), 0, [2, 16], [pitch, 1]), b.buffer("tile", [2, 16], kit.F16, "L1"))

    assert run(program, {"dma.to_l1.issue_interval": 100}).one().busy == 100 * instructions
