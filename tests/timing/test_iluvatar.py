"""The GPU's issue slots, units, caches and shared memory."""

import pytest
from timing.gpu_bench import (
    BYTES,
    EACH,
    HBM_LATENCY,
    L1_LATENCY,
    L2_LATENCY,
    LINES,
    ONE_SM,
    PARTITIONS,
    PIPELINED,
    REQUESTS,
    SHARED_LATENCY,
    SIZE,
    SME_COPY,
    THROUGH_A_PIPE,
    WARPS,
    run,
    shared_access,
    triton,
)
from timing.tile_programs import added, copied, product, square_root, summed

from tiletick import kit


@pytest.mark.parametrize("cycles", [0, 40])
def test_a_block_begins_with_its_start_up(cycles):
    assert run(copied(SIZE), {"launch.block_cycles": cycles}).steps[0].start == cycles


def test_the_time_is_the_cycles_at_the_clock_and_the_launch_overhead():
    probe = run(copied(SIZE), {"clock_mhz": 500, "launch.us": 3})
    assert probe.result.time_us == pytest.approx(probe.cycles / 500 + 3)


@pytest.mark.parametrize(("interval", "warps"), [(4, 4), (5, 4), (4, 2)])
def test_a_warp_issues_an_instruction_each_interval(interval, warps):
    step = run(added(SIZE), {"issue.interval": interval}, num_warps=warps).one("addf")
    assert step.busy == SIZE // (64 * warps) * interval


@pytest.mark.parametrize(
    ("figure", "program", "name"),
    [("issue.rate", added, "addf"), ("vector.rate", added, "addf"), ("special.rate", square_root, "sqrt")],
)
def test_the_warps_of_a_block_share_a_unit(figure, program, name):
    figures = {"vector.rate": 1} | {figure: 0.125}
    assert run(program(SIZE), figures).one(name).busy == REQUESTS * 8


def test_special_functions_issue_as_much_more_slowly_as_their_unit_is_slower():
    figures = {"issue.interval": 3, "vector.rate": 64, "special.rate": 16}
    assert run(square_root(SIZE), figures).one("sqrt").busy == EACH * 3 * 4


@pytest.mark.parametrize(("sms", "turns"), [(1, 2), (2, 1)])
def test_blocks_share_the_units_of_their_sm_only(sms, turns):
    probe = run(square_root(SIZE), {"special.rate": 0.01, "vector.rate": 1, "sm.count": sms}, grid=2)
    first, second = probe.all("sqrt")
    assert second.end - first.start == turns * REQUESTS * 100


@pytest.mark.parametrize(
    ("expression", "vector", "special"),
    [
        ("v + v", 1, 0),
        ("v * v + v", 1, 0),  # a fused multiply-add
        ("v * v + (v + 1) * v", 3, 0),
        ("v / (v + 1)", 3, 1),
        ("tl.exp(v)", 1, 1),
        ("tl.exp2(v)", 0, 1),
        ("tl.sin(v)", 8, 1),
        ("tl.erf(v)", 16, 1),
        ("tl.abs(v)", 0, 0),
        ("v.to(tl.float64).to(tl.float32)", 4, 0),
        ("(v.to(tl.int32, bitcast=True) // 8).to(tl.float32, bitcast=True)", 1, 0),
        ("(v.to(tl.int32, bitcast=True) // 7).to(tl.float32, bitcast=True)", 4, 0),
        ("(v.to(tl.int32, bitcast=True) // n).to(tl.float32, bitcast=True)", 16, 1),
    ],
)
def test_the_instructions_of_an_element(expression, vector, special):
    def instructions(expression):
        carried = triton(f"v = tl.load(x + at)\ntl.store(out + at, {expression})", rates).carried
        return carried["vector"] / REQUESTS, carried["special-function"] / REQUESTS

    rates = {"vector.rate": 1, "special.rate": 1}
    addressing, _ = instructions("v")
    assert instructions(expression) == (addressing + vector, special)


@pytest.mark.parametrize(
    ("figures", "dtype", "each"),
    [
        ({"matrix.interval": 34, "matrix.cycles": 2}, kit.F16, 34),
        ({"matrix.interval": 34, "matrix.cycles": 10}, kit.F16, WARPS * 10),
        ({"matrix.interval": 34, "matrix.cycles": 2, "matrix.fp32_passes": 3}, kit.F32, 3 * 34),
        ({"matrix.interval": 34, "matrix.cycles": 2}, kit.I8, 34 / 2),
    ],
)
def test_a_product_is_bound_by_each_warps_interval_or_by_the_matrix_unit(figures, dtype, each):
    instructions_of_a_warp = (64 // 16) * (32 // 16) * (128 // 16) // WARPS
    assert run(product(64, 128, 32, dtype), figures).one(pipe="TCU").busy == instructions_of_a_warp * each


def test_a_global_access_takes_the_load_store_unit_for_each_request_and_each_line():
    probe = run(copied(SIZE), {"l1.cycles": 5, "l1.line_cycles": 2})
    assert probe.one("load").busy == probe.one("store").busy == REQUESTS * 5 + LINES * 2


def test_a_global_access_issues_two_more_instructions_for_its_address():
    assert run(copied(SIZE), {"issue.interval": 7}).one("load").busy == 3 * EACH * 7


@pytest.mark.parametrize(("stride", "line", "lines"), [(1, 128, LINES // 2), (2, 64, 2 * LINES), (32, 64, SIZE)])
def test_lines_follow_the_real_addresses(stride, line, lines):
    probe = triton(f"tl.store(out + at, tl.load(x + at * {stride}))", {"l1.line_cycles": 1, "l1.line": line})
    assert probe.one("load").busy == lines


def test_a_warp_with_no_lane_on_makes_no_request():
    probe = triton("tl.store(out + at, 1.0, mask=at < 3 * 64 + n)", {"l1.cycles": 50})
    assert probe.one("store").busy == 4 * 50


def test_every_warp_loads_a_small_tile_and_one_stores_it():
    probe = run(copied(64), {"l1.cycles": 50})
    assert (probe.one("load").busy, probe.one("store").busy) == (WARPS * 50, 50)


def test_a_lane_takes_two_neighbouring_halves_at_once():
    assert run(added(SIZE, kit.F16), {"l1.cycles": 50}).one("load").busy == REQUESTS // 2 * 50


def test_a_load_has_the_latency_of_the_nearest_memory_that_holds_it():
    # The bench's links are quick, but a transfer over one still ends in the next cycle.
    body = """
        tl.store(out + at, tl.load(x + at))
        tl.store(out + 1024 + at, tl.load(x + 1024 - 1 - at))
        tl.store(out + 2048 + at, tl.load(x + at, volatile=True))
    """
    cold, in_l1, past_l1 = triton(body).all("load")
    assert cold.duration == HBM_LATENCY + 1
    assert in_l1.latency == L1_LATENCY
    assert past_l1.duration == L2_LATENCY + 1


@pytest.mark.parametrize(
    ("l1", "l2", "duration"),
    [
        (8 * BYTES, 8 * BYTES, 3 * EACH + L1_LATENCY),
        (BYTES, 8 * BYTES, L2_LATENCY + 1),
        (BYTES, BYTES, HBM_LATENCY + 1),
    ],
)
def test_a_cache_that_is_too_small_has_dropped_what_was_read_before(l1, l2, duration):
    body = """
        total = tl.load(x + at) + tl.load(x + 1024 + at)
        tl.debug_barrier()
        tl.store(out + at, total + tl.load(x + 1024 - 1 - at))
    """
    assert triton(body, {"l1.bytes": l1, "l2.bytes": l2}).all("load")[-1].duration == duration


def test_the_first_use_of_a_load_waits_for_it():
    probe = run(added(SIZE))
    assert probe.one("addf").start == probe.one("load").done


@pytest.mark.parametrize(("link", "latency"), [("l2", L2_LATENCY), ("hbm", HBM_LATENCY)])
def test_sms_share_the_bandwidth(link, latency):
    first, second = run(copied(SIZE), {f"{link}.bandwidth": 8, "clock_mhz": 2000}, grid=2).all("load")
    assert (first.duration, second.duration) == (BYTES // 4 + latency, 2 * BYTES // 4 + latency)


@pytest.mark.parametrize("misses", [4, 8])
def test_l1_keeps_only_so_many_misses_in_flight(misses):
    assert run(copied(SIZE), {"l1.misses": misses}).one("load").duration == LINES * HBM_LATENCY // misses


def test_only_the_first_store_to_a_line_pays_for_its_way_to_hbm():
    body = "tl.store(out + at, 1.0)\ntl.debug_barrier()\ntl.store(out + at, 2.0)"
    first, second = triton(body, {"hbm.bandwidth": 4}).all("store")
    assert (first.duration, second.duration) == (BYTES // 4 + L2_LATENCY, 1 + L2_LATENCY)


@pytest.mark.parametrize(("cycles", "addresses"), [(4, 1), (5, 1), (4, 2)])
def test_global_atomics_on_one_address_take_turns_across_blocks(cycles, addresses):
    first, second = triton(f"tl.atomic_add(out + at % {addresses}, 1.0)", {"l2.atomic_cycles": cycles}, 2).all("atomic")
    queue = SIZE // addresses * cycles
    assert (first.duration, second.duration) == (queue + L2_LATENCY, 2 * queue + L2_LATENCY)


@pytest.mark.parametrize(("cycles", "warps", "cost"), [(0, 4, 0), (40, 4, 40), (40, 1, 0)])
def test_a_barrier_of_several_warps_ends_its_cost_after_their_stores(cycles, warps, cost):
    probe = triton("tl.store(out + at, 1.0)\ntl.debug_barrier()", {"barrier.cycles": cycles}, warps=warps)
    assert probe.one("barrier").end == probe.one("store").done + cost


def test_a_shared_access_takes_its_cycles_for_each_request_and_only_a_load_has_latency():
    body = shared_access("tl.store(ptr(tile, (at,)), 1.0)\ntl.store(out + at, tl.load(ptr(tile, (at,))))")
    probe = triton(body, {"shared.cycles": 5, "shared.pointer_cycles": 2})
    store, load = probe.one("store", pipe="SMEM"), probe.one("load")
    assert store.busy == load.busy == REQUESTS * (5 + 2)
    assert (store.latency, load.latency) == (0, SHARED_LATENCY)


@pytest.mark.parametrize(
    ("index", "banks", "turns"),
    [("at", 64, 1), ("at * 2", 64, 2), ("at * 16", 64, 16), ("at", 16, 4), ("at // 64", 64, 1)],
)
def test_lanes_at_different_words_of_one_bank_take_turns(index, banks, turns):
    body = shared_access(f"tl.store(out + at, tl.load(ptr(tile, ({index},))))")
    assert triton(body, {"shared.bank_cycles": 3, "shared.banks": banks}).one("load").busy == REQUESTS * turns * 3


@pytest.mark.parametrize(("addresses", "lanes", "retries"), [(1, 16, 4 * 15), (1, 32, 2 * 31), (4, 16, 4 * 3)])
def test_shared_atomics_start_again_for_each_further_lane_at_a_bank(addresses, lanes, retries):
    body = shared_access(f"tl.atomic_add(ptr(tile, (at % {addresses},)), 1.0)")
    probe = triton(body, {"shared.atomic_cycles": 7, "shared.atomic_lanes": lanes})
    assert probe.one("atomic").busy == REQUESTS * retries * 7


@pytest.mark.parametrize(("warps", "trips", "barriers"), [(1, 6, 0), (4, 6 + 2 + 2, 2)])
def test_a_sum_waits_for_a_shuffle_for_each_bit_of_the_lane_and_then_goes_through_shared_memory(warps, trips, barriers):
    def busy(figures):
        return run(summed(SIZE), figures, num_warps=warps).one("reduce", pipe="SMEM").busy

    assert busy({"shared.latency": SHARED_LATENCY + 1}) == busy({}) + trips
    assert busy({"barrier.cycles": 1}) == busy({}) + barriers


def test_shuffles_take_the_load_store_unit():
    assert run(summed(SIZE), {"shared.shuffle_cycles": 500}, num_warps=1).one("reduce", pipe="SMEM").busy == 6 * 500


def test_a_sort_takes_its_instructions_for_each_stage_of_a_bitonic_network():
    def vector_cycles(exchange):
        figures = {"vector.exchange": exchange, "vector.rate": 1}
        return triton("tl.store(out + at, tl.sort(tl.load(x + at)))", figures).carried["vector"]

    stages = 10 * 11 // 2
    assert vector_cycles(13) - vector_cycles(12) == stages * REQUESTS


@pytest.mark.parametrize(("figures", "blocks"), [({}, 4), ({"sme.rows": 8}, 8), ({"sme.row_bytes": 128}, 2)])
def test_an_sme_copy_takes_its_cycles_for_each_block(figures, blocks):
    step = triton(SME_COPY, figures | {"sme.cycles": 11}).one("copy", pipe="SME")
    assert (step.busy, step.duration) == (blocks * 11, HBM_LATENCY + 1)


@pytest.mark.parametrize("depth", [2, 3])
def test_smes_queue_holds_the_warps_once_it_is_full(depth):
    steps = triton(PIPELINED, {"sme.queue": depth, "sme.cycles": 500}).all(pipe="SME")
    assert steps[depth + 1].issue == steps[1].start


def pipe_probe(figures=None):
    return triton(THROUGH_A_PIPE, figures, helpers=PARTITIONS)


def test_a_commit_is_seen_after_the_latency_of_shared_memory():
    probe = pipe_probe()
    assert probe.one("wait", pipe="issue").end == probe.one("commit").end + SHARED_LATENCY


def test_a_partitions_barrier_is_two_round_trips_with_a_ticket_for_each_warp():
    barrier = pipe_probe({"shared.atomic_cycles": 7}).all("barrier", pipe="LSU")[-1]
    assert barrier.busy == 2 * (SHARED_LATENCY + WARPS * 7)


@pytest.mark.parametrize(("share", "slowdown"), [(0, 1), (0.5, 2), (0.75, 4)])
def test_polling_takes_its_share_of_the_load_store_unit(share, slowdown):
    probe = pipe_probe({"barrier.poll_share": share, "shared.cycles": 10})
    assert probe.one("store", pipe="SMEM").busy == REQUESTS * 10 * slowdown


def resident_blocks(program, figures, **options):
    return len({step.core for step in run(program, ONE_SM | figures, grid=6, **options).steps})


@pytest.mark.parametrize(
    ("figures", "blocks"),
    [({}, 6), ({"sm.warps": 12}, 3), ({"sm.warps": 11}, 2), ({"sm.blocks": 5}, 5)],
)
def test_warps_and_places_limit_the_resident_blocks(figures, blocks):
    assert resident_blocks(copied(SIZE), figures) == blocks


@pytest.mark.parametrize(("registers", "blocks"), [(3 * WARPS * 64 * 100, 3), (3 * WARPS * 64 * 100 - 1, 2)])
def test_registers_limit_the_resident_blocks(registers, blocks):
    figures = {"sm.registers": registers, "sm.schedulers": 1, "sm.base_registers": 200, "sm.thread_registers": 100}
    assert resident_blocks(copied(SIZE), figures) == blocks


@pytest.mark.parametrize(("size", "blocks"), [(3 * 65536, 3), (3 * 65536 - 1, 2)])
def test_shared_memory_limits_the_resident_blocks(size, blocks):
    probe = triton(shared_access("tl.store(ptr(tile, (at,)), 1.0)"), ONE_SM | {"shared.bytes": size}, grid=6)
    assert len({step.core for step in probe.steps}) == blocks


@pytest.mark.parametrize(("size", "duration"), [(2 * BYTES, 3 * EACH + L1_LATENCY), (2 * BYTES - 128, L2_LATENCY + 1)])
def test_l1_keeps_two_generations_of_half_its_size(size, duration):
    # The second load closes a generation only if the first has not already.
    body = """
        total = tl.load(x + at) + tl.load(x + 1024 + at)
        tl.debug_barrier()
        tl.store(out + at, total + tl.load(x + 1023 - at))
    """
    assert triton(body, {"l1.bytes": size}).all("load")[-1].duration == duration


def test_each_warps_copy_of_a_small_tile_touches_its_lines():
    assert run(copied(64), {"l1.line_cycles": 10}).one("load").busy == WARPS * 4 * 10


def test_lanes_run_along_the_axis_that_is_contiguous():
    body = "at = tl.arange(0, 32)[:, None] + tl.arange(0, 32)[None, :] * 64\ntl.store(out + at, tl.load(x + at))"
    assert triton(body, {"l1.line_cycles": 1}).one("load").busy == LINES


@pytest.mark.parametrize(
    ("vector", "rows_a_phase", "phases", "turns"),
    [(1, 1, 1, 64), (1, 1, 8, 8), (1, 1, 64, 1), (4, 1, 64, 4), (1, 2, 64, 2)],
)
def test_a_swizzle_spreads_a_column_over_the_banks(vector, rows_a_phase, phases, turns):
    helpers = (
        "layout = tle.gpu.swizzled_shared_layout.make_default(2)\n"
        f"layout.vectorSize, layout.perPhase, layout.maxPhase = {vector}, {rows_a_phase}, {phases}\n"
        "LAYOUT = tl.constexpr(layout)"
    )
    body = """
        tile = alloc([64, 64], tl.float32, layout=LAYOUT, nv_mma_shared_layout=False)
        tl.store(out + at, tl.load(ptr(tile, (at % 64, at // 64))))
    """
    assert triton(body, {"shared.bank_cycles": 3}, helpers=helpers).one("load").busy == REQUESTS * turns * 3


@pytest.mark.parametrize(
    ("rows", "columns", "pitch", "pipe"),
    [(16, 16, 64, "SME"), (8, 16, 64, "LSU"), (16, 8, 64, "LSU"), (16, 16, 72, "LSU")],
)
def test_sme_takes_only_whole_blocks_at_an_aligned_stride(rows, columns, pitch, pipe):
    body = f"""
        at = tl.arange(0, {rows})[:, None] * {pitch} + tl.arange(0, {columns})[None, :]
        tle.gpu.copy(x + at, alloc([{rows}, {columns}], tl.float32), [{rows}, {columns}])
    """
    assert triton(body).all("copy")[0].pipe == pipe


def test_polling_takes_its_share_of_the_issue_slots():
    def load(share):
        figures = {"barrier.poll_share": share, "issue.rate": 0.125, "shared.atomic_cycles": 0.25}
        return pipe_probe(figures).one("store", pipe="SMEM").busy

    assert (load(0), load(0.2)) == (2 * REQUESTS * 8, 2 * REQUESTS * 10)


def test_a_global_atomic_waits_for_its_lines_to_be_read():
    assert triton("tl.atomic_add(out + at, 1.0)").one("atomic").duration == HBM_LATENCY + 1


def test_sme_does_not_take_rows_with_gaps_in_them():
    body = """
        at = tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 16)[None, :] * 2
        tle.gpu.copy(x + at, alloc([16, 16], tl.float32), [16, 16])
    """
    assert triton(body).all("copy")[0].pipe == "LSU"
