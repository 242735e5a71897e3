"""Each fault is found, and the program without it is clean."""

import numpy as np
import pytest
from spatial.programs import matmul, simulate, target

from tiletick.hw.spatial.isa.traffic import Delay
from tiletick.hw.spatial.streams import StreamBuilder, kernel_of
from tiletick.sim.dtypes import F32
from tiletick.sim.engine.launch import Launch
from tiletick.traces.checks import crossings
from tiletick.traces.checks.evidence import Evidence


def findings(**options):
    chip = target()
    return simulate(chip, matmul(chip, 3, 6, **options)[0])[1].findings


def run(blocks, *streams):
    return simulate(target("mesh"), Launch(kernel_of("test", *streams), blocks, (), ()))[1].findings


def test_the_repaired_program_is_clean():
    assert findings() == []


@pytest.mark.parametrize(
    ("fault", "kind", "words", "fix"),
    [
        ("no reserve", "race", "write-after-read race between streams on a", "`cb_reserve`"),
        ("no reserve", "flag", "pushed without a `cb_reserve`", "`cb_reserve`"),
        ("no read barrier", "race", "read-after-write race on a", "`read_barrier`"),
        ("no handshake", "race", "write-after-read race between cores on a", "signal"),
        ("signal on the other network", "race", "read-after-write race between cores on a", "the same way"),
        ("no wait", "flag", "popped without a `cb_wait`", "`cb_wait`"),
        ("no wait", "race", "read-after-write race between streams on a", "`cb_wait`"),
        ("early pop", "race", "write-after-read race between streams on a", "`cb_pop` the slot only after"),
        ("no pop", "deadlock", "waits for ever for a free slot of a", "pop a slot of a"),
        ("no signal", "deadlock", "waits for ever for semaphore 1", "semaphore 1"),
    ],
)
def test_a_fault_is_found(fault, kind, words, fix):
    (finding,) = [f for f in findings(fault=fault) if f.kind == kind and words in f.message]
    assert finding.severity == "error"
    assert fix in finding.fix


def test_streams_that_are_stuck_as_a_result_make_no_finding_of_their_own():
    assert len(findings(fault="no signal")) == 1


def test_l1_overflow():
    capacity = target().chip.l1
    assert findings(base=capacity - 5 * 4096) == []
    assert [f.kind for f in findings(base=capacity - 4 * 4096)] == ["capacity"]


def test_one_slot_loses_the_overlap_that_two_achieve():
    chip = target("mesh", matrix__flops=512)
    single, double = (simulate(chip, matmul(chip, 2, 12, slots=slots)[0]) for slots in (1, 2))
    assert double[0].cycles < 0.8 * single[0].cycles
    assert [(group["buffers"], len(group["slots"])) for group in double[1].ping_pong] == [(["a"], 2), (["b"], 2)]
    assert max(g["overlap"] for g in single[1].ping_pong) == 0 < 0.6 < min(g["overlap"] for g in double[1].ping_pong)
    assert double[1].findings == []
    assert {(f.kind, f.severity) for f in single[1].findings} == {("ping-pong", "note")}


@pytest.mark.parametrize("crossed", [True, False])
def test_buffers_taken_in_opposite_orders(crossed):
    reader, compute = streams = StreamBuilder("reader", 4), StreamBuilder("compute", 4)
    rings = [[s.buffer(name, F32, (1, 8), 32 * n) for n, name in enumerate("ab")] for s in streams]
    for ring in rings[0]:
        with reader.loop(0, 2):
            reader.reserve(ring)
            reader.push(ring)
    for ring in rings[1][:: -1 if crossed else 1]:
        with compute.loop(0, 2):
            compute.wait(ring)
            compute.pop(ring)
    assert [f.message.partition(":")[0] for f in run(1, *streams)] == ["a cycle of waits"] * crossed


@pytest.mark.parametrize("answered", [True, False])
def test_a_count_of_signals_that_one_core_could_make_up_alone(answered):
    s = StreamBuilder("reader", 4)
    with s.loop(0, 3):
        with s.when(s.x.eq(0)):
            s.take(0, 2)
            if answered:
                s.signal(1, (1, 0, 2, 0))
        with s.when(s.x > 0):
            s.emit(Delay, cycles=200)
            s.signal(0, (0, 0))
            if answered:
                s.take(1)
    assert [f.kind for f in run(3, s)] == ["semaphore"] * (not answered)


@pytest.mark.parametrize(
    ("number", "taken", "words"), [(15, True, None), (16, True, "out of range"), (0, False, "left set")]
)
def test_misused_semaphores(number, taken, words):
    s = StreamBuilder("reader", 4)
    s.signal(number)
    if taken:
        s.take(number)
    assert [words in f.message for f in run(1, s)] == [True] * bool(words)


def test_two_producers():
    streams = StreamBuilder("reader", 4), StreamBuilder("writer", 4)
    for s in streams:
        s.reserve(ring := s.buffer("a", F32, (2, 8), 0))
        s.push(ring)
    assert ["two producers" in f.message for f in run(1, *streams)] == [True]


@pytest.mark.parametrize("fault", [None, "no handshake"])
def test_both_ways_of_ordering_threads_agree(fault, monkeypatch):
    chip = target()
    evidence = Evidence(simulate(chip, matmul(chip, 3, 6, fault=fault)[0])[0])
    pairs = np.random.default_rng(3).integers(0, len(evidence.timeline), (2, 20_000))
    dense = evidence.order.before(*pairs)
    monkeypatch.setattr(crossings, "_DENSE_THREADS", 0)
    np.testing.assert_array_equal(evidence.order.before(*pairs), dense)
    assert 0.05 < dense.mean() < 0.5
    assert (evidence.rows.done[pairs[0]] <= evidence.rows.start[pairs[1]])[
        dense & (evidence.rows.kind[pairs[0]] == 0)
    ].all()


@pytest.mark.parametrize("signalled", [(0,), (1,), (0, 1), (1, 0)], ids=str)
def test_a_signal_follows_only_the_writes_on_its_own_network(signalled):
    s = StreamBuilder("reader", 4)
    mine, first, second, copy = (s.buffer(name, F32, (8,), 32 * n) for n, name in enumerate("mabc"))
    with s.when(s.x.eq(0)):
        s.compute(None, [s.constant(1.0, F32)], [mine])
        s.write(mine, first, (1, 0), noc=0)
        s.write(mine, second, (1, 0), noc=1)
        for noc in signalled:
            s.signal(noc, (1, 0), noc=noc)
        s.write_barrier()
    with s.when(s.x.eq(1)):
        for noc in signalled:
            s.take(noc)
        s.compute(None, [first], [copy])
        s.compute(None, [second], [copy])
    verdict = simulate(target(), Launch(kernel_of("test", s), 2, (), ()), values=False)[1]
    racing = {finding.details["buffers"][0] for finding in verdict.findings}
    assert racing == {"ab"[noc] for noc in (0, 1) if noc not in signalled}


def test_the_target_file_says_how_many_semaphores_a_core_has(tmp_path):
    s = StreamBuilder("reader", 4)
    s.signal(2)
    s.take(2)
    launch = Launch(kernel_of("signal", s), 1, (), ())
    (file := tmp_path / "few.toml").write_text('extends = "wormhole"\nstructure.flags.semaphore.ids = 2\n')
    assert simulate(target(), launch)[1].findings == []
    assert {finding.kind for finding in simulate(target(file), launch)[1].findings} == {"flag"}
