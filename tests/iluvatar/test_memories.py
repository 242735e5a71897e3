import numpy as np
import pytest
from iluvatar.scripts import clean, count, found, remark, run, source_lines

from tiletick.hw.iluvatar.costs.addresses import pattern_of
from tiletick.sim.io.source import InputError


@pytest.mark.parametrize("seed", range(40))
def test_a_pattern_covers_exactly_the_bytes_of_its_lanes(seed):
    rng = np.random.default_rng(seed)
    width, elements = int(rng.choice([1, 2, 4, 8])), np.zeros(1, np.int64)
    for _ in range(3):
        elements = (elements[:, None] + np.arange(rng.integers(1, 6)) * rng.choice([1, 2, 7, 40])).ravel()
    elements = elements[rng.random(len(elements)) < (0.8 if seed % 2 else 1)]
    low, pattern = pattern_of(elements * width, width)
    covered = (low + pattern.offsets()[:, None] + np.arange(pattern.run)).ravel()
    assert sorted(covered) == sorted({int(e) * width + byte for e in elements for byte in range(width)})


STRIDED = """
    @jit
    def k(x, out):
        at = tl.arange(0, 1024)
        v = tl.load(x + at * $stride)
        tl.store(out + at, v)
    k[(1,)](x, out)
    close(out[:1024], x[: 1024 * $stride : $stride])
"""


def test_a_strided_load_is_uncoalesced_and_slower():
    dense, sparse = clean(STRIDED, stride=1), clean(STRIDED, stride=32)
    assert remark(dense, "coalescing").site is None
    assert remark(sparse, "coalescing").figures["factor"] == 16
    assert sparse.cycles > dense.cycles + 100


def test_a_column_major_tile_is_coalesced():
    result = clean("""
        @jit
        def k(x, out):
            tl.store(out + grid(64, 64, 64).T, tl.load(x + grid(64, 64, 128).T))
        k[(1,)](x, out)
        close(out[:4096].reshape(64, 64), x[:8192].reshape(64, 128)[:, :64])
    """)
    assert remark(result, "coalescing").site is None


TRANSPOSE = """
    @jit
    def k(x, out, LAYOUT: tl.constexpr):
        tile = alloc([64, 64], tl.float32, layout=LAYOUT, nv_mma_shared_layout=False)
        at = tl.arange(0, 4096)
        tl.store(ptr(tile, (at // 64, at % 64)), tl.load(x + at))
        tl.store(out + at, tl.load(ptr(tile, (at % 64, at // 64))))
    layout = tle.gpu.swizzled_shared_layout.make_default(2)
    layout.maxPhase = $phases
    k[(1,)](x, out, layout)
    close(out[:4096].reshape(64, 64), x[:4096].reshape(64, 64).T)
"""


def test_a_swizzle_takes_the_bank_conflicts_out_of_a_transpose():
    plain, half, full = (clean(TRANSPOSE, phases=phases) for phases in (1, 8, 64))
    assert [remark(result, "bank conflicts").figures.get("factor") for result in (plain, half, full)] == [64, 8, None]
    assert plain.cycles > half.cycles > full.cycles
    assert count(full, "barrier") == 1  # the compiler's, between the store and the load
    assert "64.0-way" in plain.to_json()["summary"]["kernels"][0]["remarks"][1]["text"]


COUNTING = """
    @jit
    def k(out):
        at, counts = tl.arange(0, 1024), alloc([64], tl.int32, init_value=0, nv_mma_shared_layout=False)
        tickets = tl.atomic_add(ptr(counts, (at % $bins,)), 1)
        tl.store(out + at, tickets)
    k[(1,)](out)
    close(np.sort(out[:1024]), np.arange(1024) // $bins)
"""


def test_atomics_on_one_address_take_turns():
    one, many = clean(COUNTING, bins=1), clean(COUNTING, bins=64)
    assert remark(one, "atomic contention").figures["worst"] == 64
    assert remark(many, "atomic contention").site is None
    assert one.cycles > 4 * many.cycles


@pytest.mark.parametrize(
    ("statement", "buffer"),
    [
        ("tl.store(out + at, tl.load(x + 65500 + at))", "x"),
        ("tl.store(out + at - 1, 1.0)", "out"),
        ("tl.atomic_add(out + at * 2000, 1.0)", "out"),
        ("tl.store(ptr(tile, (at + 1,)), 1.0)", "tile"),
        ("tle.gpu.copy(x + 65500 + at, tile, [64])", "x"),
    ],
)
def test_a_lane_out_of_bounds_is_reported_on_its_line(statement, buffer):
    script = """
        @jit
        def k(x, out):
            at = tl.arange(0, 64)
            tile = alloc([64], tl.float32)
            $statement
        k[(1,)](x, out)
    """
    result = run(script, statement=statement)
    assert [finding.kind for finding in result.findings] == ["bounds"]
    assert source_lines(result, result.findings[0]) == statement
    assert result.findings[0].details["buffer"] == buffer


def test_masked_lanes_may_point_anywhere():
    clean("""
        @jit
        def k(x, out):
            at = tl.arange(0, 64)
            tl.store(out + at * at * at * at, tl.load(x - at * 999999, mask=at == 0), mask=at < 1)
        k[(1,)](x, out)
        close(out[:2], [x[0], 0])
    """)


HALF_WRITTEN = """
    @jit
    def k(x, out):
        at, tile = tl.arange(0, 64), alloc([64], tl.float32)
        tl.store(ptr(tile), tl.load(x + at), mask=at < 40)
        v = tl.load(ptr(tile))
        tl.store(out + at, $value)
    k[(1,)](x, out)
"""


def test_unwritten_shared_memory_matters_only_where_it_reaches_an_output():
    clean(HALF_WRITTEN, value="tl.sum(tl.where(at < 40, v, 0))")
    clean(HALF_WRITTEN, value="v * 2, mask=at < 40")
    for value in ("v", "tl.sum(v)", "tl.flip(v, 0), mask=at < 40", "tl.cumsum(v, 0)", "tl.sort(v)"):
        assert found(run(HALF_WRITTEN, value=value), "uninitialised").details["bytes"] == [160, 256]


BUFFERS = """
    @jit
    def k(x, out):
        at = tl.arange(0, 64)
        a = alloc([$rows, 1024], tl.float32)
        tl.store(ptr(a, (at * 0, at)), tl.load(x + at))
        v = tl.load(ptr(a, (at * 0, at)))
        b = alloc([$rows, 1024], tl.float32)
        tl.store(ptr(b, (at * 0, at)), v)
        tl.store(out + tl.program_id(0) * 64 + at, tl.load(ptr(b, (at * 0, at))) + $other)
    k[($blocks,)](x, out)
"""


def test_shared_memory_is_reused_overflows_and_limits_occupancy():
    clean(BUFFERS, rows=32, other=0, blocks=1)
    overflow = found(run(BUFFERS, rows=32, other="tl.load(ptr(a, (at * 0, at)))", blocks=1), "capacity")
    assert (overflow.details["needed"], overflow.details["capacity"]) == (256 << 10, 128 << 10)
    roomy, tight = (clean(BUFFERS, rows=rows, other=0, blocks=128) for rows in (4, 32))
    assert "limited by shared memory" in remark(tight, "occupancy").text
    assert [remark(result, "occupancy").figures["waves"] for result in (roomy, tight)] == [1, 8]
    assert tight.cycles > 3 * roomy.cycles  # eight resident blocks hide each other's latency


def test_the_operands_of_a_dot_must_fit_shared_memory():
    script = """
        @jit
        def k(x, out):
            a, b = tl.load(x + grid(64, $depth, $depth)), tl.load(x + grid(64, $depth, 2))
            tl.store(out + grid(64, 64, 64), tl.dot(a, b.T))
        k[(1,)](x, out)
    """
    clean(script, depth=256)
    assert found(run(script, depth=512), "capacity").details["needed"] == 256 << 10


def test_warps_and_registers_limit_occupancy():
    script = """
        @jit
        def k(x, out):
            at = tl.arange(0, $size)
            v = tl.load(x + at)
            tl.store(out + tl.program_id(0), tl.sum(v * tl.max(v)))
        k[(256,)](x, out, num_warps=$warps)
    """
    assert "100%, limited by warps" in remark(clean(script, size=1024, warps=16), "occupancy").text
    assert "limited by registers" in remark(clean(script, size=16384, warps=4), "occupancy").text
    with pytest.raises(InputError, match="power of two"):
        run(script, size=64, warps=3)


def test_blocks_that_write_the_same_bytes_race_and_those_that_interleave_do_not():
    script = """
        @jit
        def k(out):
            $statement
        k[(4,)](out)
    """
    clean(script, statement="tl.store(out + tl.arange(0, 64) * 4 + tl.program_id(0), 1.0)")
    clean(script, statement="tl.atomic_add(out + tl.arange(0, 64), 1.0)")
    race = found(run(script, statement="tl.store(out + tl.arange(0, 64) + 63 * tl.program_id(0), 1.0)"), "race")
    assert "between blocks" in race.message


LOCKED = """
    @jit
    def k(x, out, lock):
        at = tl.arange(0, 64)
        while tl.atomic_cas(lock, 0, 1, sem="$sem") == 1:
            pass
        tl.store(out + at, tl.load(out + at) + tl.load(x + at))
        $unlock
    k[(40,)](x, out, np.zeros(1, "i4"))
    close(out[:64], 40 * x[:64], rtol=1e-5)
"""


def test_a_spin_lock_orders_blocks():
    result = clean(LOCKED, sem="acq_rel", unlock="tl.atomic_xchg(lock, 0)")
    assert result.cycles > 40 * 600
    assert count(result, "atomic") < 40 * 12
    found(run(LOCKED, sem="relaxed", unlock="tl.atomic_xchg(lock, 0)"), "race")
    assert "lock[0]" in found(run(LOCKED, sem="acq_rel", unlock="pass"), "deadlock").message


def test_the_last_block_to_count_itself_sees_what_the_others_stored():
    clean("""
        @jit
        def k(x, out, done):
            tl.store(out + 1 + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * 64 + tl.arange(0, 64))))
            if tl.atomic_add(done, 1) == 127:
                tl.store(out, tl.sum(tl.load(out + 1 + tl.arange(0, 128))))
                tl.store(done, 0)
        k[(128,)](x, out, np.zeros(1, "i4"))
        close(out[0], x[:8192].sum(), rtol=1e-4)
    """)


def test_a_barrier_across_more_blocks_than_are_resident_is_a_deadlock():
    script = """
        @jit
        def k(arrived):
            tl.atomic_add(arrived, 1)
            while tl.atomic_add(arrived, 0) < tl.num_programs(0):
                pass
        k[($blocks,)](np.zeros(1, "i4"), num_warps=64)
    """
    clean(script, blocks=32)
    found(run(script, blocks=33, exact=False), "deadlock")


def test_plain_loads_are_held_back_by_the_misses_in_flight_and_sme_copies_are_not():
    script = """
        @jit
        def k(x, out):
            at = tl.program_id(0) * 4096 + grid(64, 64, 64)
            tl.store(out + tl.program_id(0), tl.max(tle.load(x + at, is_async=$sme)))
        k[(128,)](np.zeros(128 * 4096, "f4"), out)
    """
    plain, sme = (clean(script, sme=sme) for sme in (False, True))
    assert 0 < plain.cycles - 8 * 256 / 128 * 600 < 2000  # 128 lines of an SM a latency, then the last reduction
    assert sme.cycles < 0.8 * plain.cycles


def test_blocks_can_pass_a_value_along_by_volatile_loads():
    clean("""
        @jit
        def k(out, turn):
            me = tl.program_id(0)
            seen = tl.load(turn, volatile=True)
            while seen != me:
                seen = tl.load(turn, volatile=True)
            tl.store(out, tl.load(out) * 2 + me)
            tl.atomic_add(turn, 1)
        k[(12,)](out, np.zeros(1, "i4"))
        close(out[0], sum(me << 11 - me for me in range(12)))
    """)


def test_a_global_exchange_between_warps_needs_a_barrier():
    script = """
        @jit
        def k(x, out):
            at = tl.arange(0, 256)
            tl.store(out + at, tl.load(x + at))
            $barrier
            tl.store(out + 256 + at, tl.load(out + $place))
        k[(1,)](x, out)
    """
    clean(script, barrier="tl.debug_barrier()", place="255 - at")
    clean(script, barrier="", place="at")
    found(run(script, barrier="", place="255 - at"), "race")
