import random

import numpy as np
import pytest
from toy_timelines import (
    SHARED,
    barrier,
    demo,
    over,
    pair,
    random_programs,
    random_timeline,
    set_flag,
    simulate,
    wait_flag,
    work,
)

import tiletick
from tiletick.sim.engine.links import Link
from tiletick.sim.intervals import latest_so_far, union
from tiletick.sim.machine.instruction import Kind
from tiletick.traces.analysis import Analysis, Cause, Reason
from tiletick.traces.analysis.buffers import occupancy

TILE_BYTES, TILES = 32768, 16


def check_path(timeline, dearest_sync):
    """The sum alone proves little, so each segment must also be exactly the time that its row spent that way."""
    analysis, rows = Analysis(timeline), timeline.rows
    path = analysis.path.segments
    assert [0, *path.end] == [*path.start, timeline.cycles]
    assert sum(analysis.path_by_pipe.values()) == sum(analysis.path_by_reason.values()) == timeline.cycles
    assert sum(line.critical for line in analysis.lines) + analysis.path_by_reason[Reason.START] == timeline.cycles
    for start, end, reason, row, thread, _ in zip(*path):
        own_end = rows.end[row] - rows.contention[row] if row >= 0 else None
        if reason == Reason.WORK:
            assert (start, end) == (rows.start[row], own_end)
        elif reason == Reason.LINK:
            assert (start, end) == (own_end, rows.end[row])
        elif reason == Reason.LATENCY:
            assert (start, end) == (rows.end[row], rows.done[row])
        elif reason == Reason.SCALAR:
            first = row == 0 or rows.thread[row - 1] != thread
            assert (end, end - start) == (rows.issue[row], rows.scalar[row] - first * timeline.block_cycles)
        elif reason == Reason.SYNC:
            assert end - start <= dearest_sync
        else:
            begins = timeline.threads.start[thread]
            assert (start, end) in [(0, begins), (begins, begins + timeline.block_cycles)]


def test_the_path_accounts_for_every_cycle_of_random_programs():
    timelines = [random_timeline(seed) for seed in range(300)]
    for timeline in timelines:
        check_path(timeline, dearest_sync=7)
    assert {cause for t in timelines for cause in Analysis(t).stalls.cause} == set(Cause)


def test_slowing_any_work_on_the_path_slows_the_run_as_much():
    tried = 0
    for seed in range(40):
        programs = random_programs(random.Random(seed))
        timeline = simulate(*programs)
        path = Analysis(timeline).path.segments
        for row in path.row[path.reason == Reason.WORK]:
            slower = [list(program) for program in programs]
            program, place = slower[timeline.rows.thread[row]], timeline.form(row).site.line - 1
            name, pipe, cost, *rest = program[place]
            program[place] = (name, pipe, cost._replace(busy=cost.busy + 3), *rest)
            assert simulate(*slower).cycles == timeline.cycles + 3
            tried += 1
    assert tried > 50


@pytest.mark.shared
def test_the_path_accounts_for_every_cycle_of_the_corpus(shared):
    files = [file for file in sorted(shared.glob("hivm/corpus/*/*.mlir")) if file.stem != "a5"]
    assert len(files) == 69
    for file in files:
        [timeline] = tiletick.simulate(file, launch=file.with_name("launch.json"), values=False).timelines
        check_path(timeline, dearest_sync=1000)


def test_the_path_crosses_cores_and_follows_blocks():
    producer = [work("out", 100), set_flag("out", "in", SHARED, latency=9)]
    consumer = [wait_flag("out", "in", SHARED), work("in", 50, 20)]
    analysis = Analysis(simulate(producer, consumer, blocks=2))
    path = analysis.path.segments
    assert (path.end - path.start).tolist() == [1, 100, 9, 50, 20] * 2
    assert path.thread.tolist() == [0, 0, 0, 1, 1, 2, 2, 2, 3, 3]
    assert analysis.path.handoffs.cause.tolist() == [Cause.FLAG, Cause.CORE, Cause.FLAG]


def stalls_of(*programs, **shape):
    stalls = Analysis(simulate(*programs, **shape)).stalls
    return list(zip(map(Cause, stalls.cause), stalls.row, stalls.source, stalls.start, stalls.end))


def test_each_stall_names_what_it_waited_for():
    assert stalls_of([work("in", 10, 100), *pair("in", "alu")]) == [(Cause.FLAG, 2, 1, 3, 111)]
    assert stalls_of([work("in", 10, 100), work("in", 5), barrier("in")]) == [(Cause.BARRIER, 2, 0, 16, 111)]
    assert stalls_of([work("in", 100), work("alu", 5), barrier("issue")]) == [(Cause.BARRIER, 2, 0, 3, 101)]
    assert stalls_of([work("in", 100)] * 4) == [(Cause.QUEUE, 3, 1, 4, 101)]
    assert stalls_of([work("alu", 40, blocking=True), work("in", 1)]) == [(Cause.BLOCKING, 0, -1, 1, 41)]
    assert stalls_of([work("alu", 9)], blocks=2) == [(Cause.CORE, -1, 0, 0, 10)]
    assert stalls_of([work("in", 50), wait_flag("in", "alu")]) == [(Cause.DEADLOCK, 1, -1, 2, 51)]
    assert stalls_of([over(Link("bus", 1), 10)], blocks=2, groups=2) == [(Cause.LINK, 1, -1, 11, 21)]
    assert stalls_of([*pair("in", "alu"), work("alu", 1)]) == []


def test_busy_time_and_overlap_agree_with_counting_cycles():
    for timeline in map(random_timeline, range(40)):
        analysis, rows = Analysis(timeline), timeline.rows
        busy = np.zeros((len(timeline.cores), 4, timeline.cycles), bool)
        for row in np.flatnonzero((rows.kind == Kind.WORK) & (rows.pipe > 0)):
            busy[timeline.threads.core[rows.thread[row]], rows.pipe[row], rows.start[row] : rows.done[row]] = True
        for use in (use for use in analysis.pipes if use.unit.pipe != "issue"):
            cores = busy[[name.startswith(use.unit.core) for name in timeline.cores]]
            pipe = ["issue", "in", "alu", "out"].index(use.unit.pipe)
            assert use.busy == cores[:, pipe].sum()
            both = cores[:, pipe] & np.delete(cores, pipe, 1).any(1)
            assert analysis.overlap[use.unit] == pytest.approx(both.sum() / max(use.busy, 1))


def test_intervals_survive_times_too_large_to_pack():
    times = np.array([1 << 61, 5, 7, 3, 1 << 61, 2])
    assert latest_so_far(np.array([0, 0, 1, 1, 2, 2]), times).tolist() == [0, 0, 2, 2, 4, 4]
    merged = union(np.zeros(3, int), np.array([5, 0, 12]), np.array([10, 5, 13]))
    assert merged.of(0).coverage(np.array([0, 8, 16])).tolist() == [1, 3 / 8]


def test_bytes_lives_and_roofline_of_the_ping_pong_demo():
    timeline = demo("ping_pong")
    analysis = Analysis(timeline)
    assert {use.name: use.bytes for use in analysis.paths} == dict.fromkeys(["GM->UB", "UB->GM"], TILES * TILE_BYTES)
    assert all(0 < use.rate <= use.active_rate <= use.peak for use in analysis.paths)
    [point] = analysis.roofline
    assert (point.pipe, point.operations, point.intensity) == ("V", TILES * 8192, 1 / 8)
    assert point.achieved < point.roof < point.peak
    lives = analysis.lives
    assert sorted(zip(lives.low, lives.high)) == [(0, TILE_BYTES)] * 8 + [(TILE_BYTES, 2 * TILE_BYTES)] * 8
    assert {(timeline.form(a).name, timeline.form(b).name) for a, b in zip(lives.first_row, lives.last_row)} == {
        ("load", "store")
    }
    level = occupancy(lives, 0, lives.space[0]).level
    assert (level.max(), level[-1]) == (2 * TILE_BYTES, 0)


def test_a_byte_in_two_live_buffers_counts_once():
    lives = Analysis(demo("ping_pong")).lives
    aliased = lives._replace(low=lives.low // 2, high=lives.low // 2 + TILE_BYTES)
    assert occupancy(aliased, 0, lives.space[0]).level.max() == 1.5 * TILE_BYTES


TURNS = [work("in", 50), *pair("in", "alu"), work("alu", 40), *pair("alu", "in")]


@pytest.mark.parametrize(
    ("program", "shape", "kind", "words"),
    [
        ([], {}, "empty", "Nothing ran"),
        ([work("in", 10), work("alu", 100, note="bank conflict")] * 2, {}, "pipe", "(bank conflict)"),
        ([work("alu", 5, scalar=50)] * 9, {}, "scalar", "Scalar-bound"),
        ([work("in", 5, 200), barrier("in")] * 5, {}, "latency", "results to land"),
        ([work("in", 50), *pair("in", "alu"), work("alu", 50)], {}, "latency", "one chain"),
        (TURNS * 5, {}, "serialised", "flag alu->in"),
        ([work("in", 40), *pair("in", "alu"), work("alu", 50), *pair("alu", "in")] * 5, {}, "serialised", "alu->in"),
        ([work("in", 50), barrier("issue"), work("alu", 40), barrier("issue")] * 5, {}, "serialised", "the barrier"),
        (TURNS[:4], {"blocks": 6}, "serialised", "from one block to the next"),
        ([work("alu", 10)], {"block_cycles": 100}, "start", "90%"),
        ([work("in", 9), wait_flag("in", "alu"), barrier("issue")], {}, "deadlock", "flag in->alu id 0 on line 2"),
    ],
)
def test_the_verdict(program, shape, kind, words):
    bound = Analysis(simulate(program, **shape)).bound
    assert bound.kind == kind
    assert words in bound.sentence


def test_only_a_loaded_link_is_blamed():
    link = Link("bus", 10)
    bound = Analysis(simulate([over(link, 100)] * 20, blocks=4, groups=4, links=[link])).bound
    assert (bound.kind, bound.resource) == ("link", "bus")
    missing = work("in", 10, transfer=lambda thread, start: (start + 500,) * 2)
    assert Analysis(simulate([missing] * 20, links=[Link("bus", 10)])).bound.kind == "pipe"


def test_one_buffer_is_serialised_by_its_refill_and_two_are_not():
    timeline = demo("single_buffer")
    bound = Analysis(timeline).bound
    assert (bound.kind, timeline.form(bound.row).flag[2:4]) == ("serialised", ("MTE3", "MTE2"))
    bound = Analysis(demo("ping_pong")).bound
    assert bound.resource == "MTE2"
    assert bound.kind != "serialised"
