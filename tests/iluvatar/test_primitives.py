from pathlib import Path

import pytest
from iluvatar.scripts import clean, count, found, remark, run

import tiletick
from tiletick.sim.io.source import InputError
from tiletick.traces.checks import check_timeline
from tiletick.traces.file import Recording, load_recording, save_recording

EXAMPLES = Path(__file__).parents[2] / "examples/tle"

OVERLAP = """
    @jit
    def k(x, out, n):
        at = $at
        v = $load
        busy = at.to(tl.float32) + n
        for _ in range(6):
            busy = tl.sqrt(busy * busy + 1)
        tl.store(out + 30000 + at, busy)
        tl.store(out + at, v)
    k[(1,)](x, out, 2)
    close(out[:32], x[:32])
"""


def pipes_used(result):
    timeline = result.timelines[-1]
    return {timeline.pipe_name(row) for row in range(len(timeline))}


def test_an_async_load_overlaps_only_where_sme_applies():
    load = "tle.load(x + at, is_async=True)"
    aligned, unaligned = (clean(OVERLAP, at=f"grid(32, 32, {stride})", load=load) for stride in (64, 65))
    assert "SME" in pipes_used(aligned) - pipes_used(unaligned)
    assert unaligned.cycles > aligned.cycles + 400
    assert "does not overlap" in remark(unaligned, "async copies").text
    masked = clean(OVERLAP, at="grid(32, 32, 64)", load="tle.load(x + at, at < 9000 + n, 0.0, is_async=True)")
    assert masked.cycles > aligned.cycles + 400  # though every lane is on
    constant = clean(OVERLAP, at="grid(32, 32, 64)", load="tle.load(x + at, at < 1000, 0.0, is_async=True)")
    assert constant.cycles < aligned.cycles + 100


@pytest.mark.parametrize(
    "load", ["tle.load(x + at, n > 0, is_async=True)", "tle.load(x + at, volatile=True, is_async=True)"]
)
def test_the_async_hint_is_dropped_as_the_backend_drops_it(load):
    assert count(clean(OVERLAP, at="grid(32, 32, 64)", load=load), "copy") == 0


def test_memory_space_is_a_copy_that_is_awaited_at_once():
    placed, plain = (
        clean(OVERLAP, at="grid(32, 32, 64)", load=load)
        for load in ('tle.gpu.memory_space(tl.load(x + at), "shared_memory")', "tl.load(x + at)")
    )
    assert [count(placed, name) for name in ("copy", "commit", "read")] == [1, 1, 1]
    assert placed.cycles > plain.cycles


def test_copy_goes_straight_into_its_buffer_and_back():
    script = """
        @jit
        def k(x, out):
            tile = alloc([$rows, 64], tl.float32)
            tle.gpu.copy(x + grid($rows, 64, 64), tile, [$rows, 64])
            tle.gpu.copy(tile, out + grid($rows, 64, 64), [$rows, 64])
        k[(1,)](x, out)
        close(out[: $rows * 64], x[: $rows * 64])
    """
    small, large = clean(script, rows=8), clean(script, rows=256)
    assert "SME" in pipes_used(large) - pipes_used(small)
    assert remark(large, "occupancy").figures["shared_bytes"] == 256 * 64 * 4
    assert large.cycles > 2 * small.cycles


PIPELINED = """
    @jit
    def k(x, out, trips):
        pointers, total = x + $at, ($at) * 0.0
        for _ in tle.gpu.pipeline(trips, num_stages=$stages):
            total += tl.load(pointers)
            pointers += 1024
        tl.store(out + $at, total)
    k[(1,)](x[: max($trips, 1) * 1024], out, $trips)
    close(out[:1024], x[: $trips * 1024].reshape(-1, 1024).sum(axis=0), atol=1e-4)
"""


@pytest.mark.parametrize("at", ["grid(16, 64, 64)", "tl.arange(0, 1024)"])
def test_more_stages_hide_more_latency(at):
    one, two, four = (clean(PIPELINED, at=at, stages=stages, trips=24) for stages in (1, 2, 4))
    assert one.cycles > 1.25 * two.cycles > 1.4 * four.cycles
    assert [len(group["slots"]) for result in (one, two, four) for group in result.ping_pong] == [2, 4]


@pytest.mark.parametrize("trips", [0, 2, 3, 5])
def test_a_pipeline_never_loads_past_its_last_iteration(trips):
    assert count(clean(PIPELINED, at="grid(16, 64, 64)", stages=4, trips=trips), "copy") == trips


def test_patching_a_masked_copy_does_not_count_as_overwriting_it():
    script = PIPELINED.replace("(pointers)", "(pointers, $at < 100 * trips)")
    clean(script.partition("close(")[0], at="grid(16, 64, 64)", stages=3, trips=8)


def test_a_load_of_what_the_loop_stores_is_not_prefetched():
    clean("""
        @jit
        def k(source, target):
            for i in tle.gpu.pipeline(8, num_stages=3):
                at = i * 64 + tl.arange(0, 64)
                tl.store(target + 64 + at, tl.load(source + at) + 1)
        k[(1,)](out, out)
        close(out[: 9 * 64], np.arange(9).repeat(64))
    """)


def test_too_many_stages_overflow_shared_memory():
    script = PIPELINED.replace("1024", "16384")
    found(run(script, at="grid(256, 64, 64)", stages=3, trips=4), "capacity")


COMPUTED = """
    @jit
    def k(x, out, cell):
        at = tl.arange(0, $size)
        v = tl.load(x + at)
        r = $expression
        tl.store(out + tl.arange(0, r.shape[0]), r)
    k[(1,)](x, out, $cell)
    v = x[:$size]
    expected = $expected
    close(out[: len(expected)], expected, atol=1e-3)
"""


def cycles_of(expression, expected, size=1024, cell=2):
    return clean(COMPUTED, expression=expression, expected=expected, size=size, cell=cell).cycles


def test_cumsum_costs_a_scan_and_a_reduction():
    both = cycles_of("tle.cumsum(v)[0] + tle.cumsum(v)[1]", "v.cumsum() - v + v.sum()")
    assert both > cycles_of("tl.cumsum(v, 0)", "v.cumsum()") + 200 > cycles_of("v", "v") + 400


def test_a_tile_at_a_run_time_index_goes_through_shared_memory():
    static, dynamic = (cycles_of(f"tle.extract_tile(v, {cell}, (256,))", "v[512:768]") for cell in (2, "cell"))
    assert dynamic > static + 100
    static, dynamic = (
        cycles_of(f"tle.insert_tile(v, tl.zeros((256,), tl.float32), {cell})", "v * (np.arange(1024) // 256 != 2)")
        for cell in (2, "cell")
    )
    assert dynamic > static + 100
    outside = run(COMPUTED, expression="tle.extract_tile(v, cell, (256,))", expected="v[:0]", size=1024, cell=4)
    assert "extract_tile" in found(outside, "bounds").message


def test_sorts_cost_their_networks():
    base = cycles_of("v", "v")
    whole = cycles_of("tl.sort(v)", "np.sort(v)") - base
    merge = cycles_of("tl.bitonic_merge(tl.sort(v))", "np.sort(v)") - base - whole
    assert 0 < cycles_of("tl.topk(v, 4)", "np.sort(v)[:-5:-1]") - base < whole
    assert whole / 8 < merge < whole / 3  # 10 of the 55 stages, but most of those that cross warps


PIPE = """
    @jit
    def produce(writer, x):
        for i in range(6):
            $produce
    @jit
    def consume(reader, out):
        for i in range(6):
            $consume
    @jit
    def k(x, out):
        ring = alloc([$slots, 256], tl.float32)
        p = tle.pipe(capacity=$slots, name="p", tile=ring)
        x, out = x + tl.program_id(0) * 1536 + tl.arange(0, 256), out + tl.program_id(0) * 1536 + tl.arange(0, 256)
        tle.gpu.warp_specialize([(produce, (p.writer(), x)), (consume, (p.reader(), out))], [$warps], [64])
    k[(3,)](x, out)
    close(out[:4608], x[:4608] * 2)
"""
ACQUIRE, COMMIT, WAIT, RELEASE = (
    "s = writer.acquire(i)",
    "writer.commit(i)",
    "s = reader.wait(i).slot",
    "reader.release(i)",
)
FILL, USE = "tl.store(ptr(s.tile), tl.load(x + i * 256))", "tl.store(out + i * 256, tl.load(ptr(s.tile)) * 2)"


def piped(produce=(ACQUIRE, FILL, COMMIT), consume=(WAIT, USE, RELEASE), slots=2, warps=4, runner=run, **options):
    join = ("\n" + " " * 12).join
    return runner(PIPE, produce=join(produce), consume=join(consume), slots=slots, warps=warps, **options)


def test_a_second_slot_lets_the_partitions_overlap():
    one, two = piped(slots=1, runner=clean), piped(runner=clean)
    assert one.cycles > 1.2 * two.cycles
    assert one.ping_pong[0]["overlap"] < 0.3 < 0.8 < two.ping_pong[0]["overlap"]
    assert (two.ping_pong[0]["slots"], two.ping_pong[0]["bytes"]) == ([0, 1024], 1024)
    assert "acquire" in found(one, "ping-pong").message


def test_polling_slows_the_partition_that_works():
    assert piped(runner=clean).cycles > piped(runner=clean, figures={"barrier.poll_share": 0}).cycles


@pytest.mark.parametrize("latency", [10, 600, 20000])
@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"consume": (WAIT, RELEASE, USE)}, "race", "used after release"),
        ({"produce": (ACQUIRE, COMMIT, FILL)}, "race", "used after commit"),
        ({"consume": ("s = reader._slot(i)", USE, WAIT, RELEASE)}, "race", "used before commit"),
        ({"consume": ("s = reader.wait(i % 2).slot", USE, RELEASE)}, "flag", "older phase"),
        ({"produce": ("s = writer.acquire(i % 2)", FILL, COMMIT)}, "flag", "older phase"),
        ({"produce": ("s = writer._slot(i)", FILL, COMMIT)}, "flag", "lapped"),
        ({"consume": (WAIT, USE)}, "deadlock", "cycle of waits"),
        ({"produce": (ACQUIRE, FILL, "if i < 5: writer.commit(i)")}, "deadlock", "full barrier of slot 1 of pipe p"),
    ],
)
def test_a_misused_pipe_is_found_whatever_the_timing(change, kind, words, latency):
    result = piped(**change, figures={"hbm.latency": latency})
    assert any(finding.kind == kind and words in finding.message for finding in result.findings), result.findings


def test_a_timeline_file_is_enough_to_find_a_lapped_phase(tmp_path):
    result = piped(produce=("s = writer._slot(i)", FILL, COMMIT))
    save_recording(Recording(result.timelines), tmp_path / "timeline.npz")
    (timeline,) = load_recording(tmp_path).timelines
    assert timeline.remarks == result.timelines[0].remarks
    assert "lapped phase" in [finding.details.get("fault") for finding in check_timeline(timeline).findings]


def test_iterations_may_wrap_after_two_laps():
    piped(consume=("s = reader.wait(i % 4).slot", USE, RELEASE), runner=clean)


def test_several_readers_run_until_the_pipe_is_closed():
    clean("""
        @jit
        def produce(writer, x, n):
            for i in range(n):
                tle.gpu.copy(x + i * 1024 + grid(16, 64, 64), writer.acquire(i).tile, [16, 64])
                writer.commit(i)
            writer.close(n)
        @jit
        def consume(reader, out):
            i, total = 0, 0.0
            got = reader.wait(i)
            while not got.is_closed:
                total += tl.sum(tl.load(ptr(got.slot.tile)))
                reader.release(i)
                i += 1
                got = reader.wait(i)
            tl.store(out, total)
            return i
        @jit
        def k(x, out, n):
            p = tle.pipe(capacity=2, readers=("a", "b"), tile=alloc([2, 16, 64], tl.float32))
            jobs = [(consume, (p.reader("a"), out)), (produce, (p.writer(), x, n)), (consume, (p.reader("b"), out + 1))]
            tl.store(out + 2, tle.gpu.warp_specialize(jobs, [4, 4], [64, 64]))
        k[(1,)](x, out, 7)
        close(out[:3], [x[:7168].sum(), x[:7168].sum(), 7], rtol=1e-4)
    """)


PARTITIONS = """
    @jit
    def put(tile, x):
        tl.store(ptr(tile), tl.load(x + tl.arange(0, 64)))
    @jit
    def k(x, out):
        a, b = alloc([64], tl.float32), alloc([64], tl.float32)
        for i in range(3):
            tle.gpu.warp_specialize([(put, (a, x + i)), (put, ($second, x + 64))], [$warps], [64])
            tl.store(out + i * 64 + tl.arange(0, 64), tl.load(ptr(a)) + tl.load(ptr($second)))
    k[(1,)](x, out, num_warps=$default)
    close(out[128:192], x[2:66] + x[64:128])
"""


def test_partitions_are_ordered_by_their_fork_and_join_alone():
    clean(PARTITIONS, second="b", warps=4, default=4)
    assert "partition" in found(run(PARTITIONS, second="a", warps=4, default=4), "race").fix


def test_partitions_that_the_backend_refuses():
    found(run(PARTITIONS, second="b", warps=1, default=4), "portability")
    with pytest.raises(InputError, match="multiple of 4"):
        run(PARTITIONS, second="b", warps=2, default=2)


@pytest.mark.parametrize(
    "command",
    [
        *(f"fft --variant {v} --m 3 --n {n}" for v in ("triton", "tle", "corex") for n in (32, 256)),
        *(
            f"topk --variant {v} --m 3 {s}"
            for v in ("radix", "corex", "triton")
            for s in ("--n 50 --k 50", "--n 2500 --k 20")
        ),
        "pipe --blocks 2 --tiles 5",
        "matmul --m 64 --n 128 --k 128",
    ],
)
def test_an_example_matches_numpy_and_is_clean(command):
    name, *flags = command.split()
    result = tiletick.simulate(EXAMPLES / f"{name}.py", target="ivcore11", script_arguments=flags, exact=True)
    assert [finding.message for finding in result.findings] == []
    assert len(result.timelines) == (3 if name == "fft" else 1)


def test_the_target_file_says_how_many_copies_can_queue(tmp_path):
    (file := tmp_path / "short.toml").write_text('extends = "ivcore11"\nstructure.pipes.SME.queue = 1\n')
    script = """
        @jit
        def k(x, out):
            at = grid(64, 64, 64)
            a, b = tle.load(x + at, is_async=True), tle.load(x + 4096 + at, is_async=True)
            c, d = tle.load(x + 8192 + at, is_async=True), tle.load(x + 12288 + at, is_async=True)
            tl.store(out + at, a + b + c + d)
        k[(1,)](x, out)
    """

    def issue_times(**options):
        return clean(script, **options).timelines[0].rows.issue.tolist()

    assert issue_times(target=file) == issue_times(figures={"sme.queue": 1}) != issue_times()
