"""Queues, flags, barriers and blocks. Every machine has this engine; Ascend's streams can say each of its steps."""

import pytest
from timing.ascend_bench import BANK, BENCH, L2_LATENCY, LANES, WARM, loads, run, ub, vector_work
from timing.probe import QUICK, Probe

import tiletick
from tiletick import kit

# `vector_work` then holds V for 10 cycles, and its result takes 30 more.
VECTOR = {"vector.vadd.slope": 1, "vector.vadd.latency": 30, "vector.dispatch": 1}


def test_a_pipe_overlaps_an_instruction_with_the_latency_of_the_one_before():
    first, second = run(lambda b: [vector_work(b), vector_work(b)], VECTOR).all("vadd")
    assert (first.issue, first.start, first.end, first.done) == (1, 1, 11, 41)
    assert (second.issue, second.start, second.end, second.done) == (2, 11, 21, 51)


def test_a_core_ends_when_its_last_result_has_landed():
    assert run(vector_work, VECTOR).cycles == 41


@pytest.mark.parametrize("dispatch", [9, 10, 11])
def test_an_instruction_starts_once_it_is_issued_and_its_pipe_is_free(dispatch):
    first, second = run(lambda b: [vector_work(b), vector_work(b)], VECTOR | {"vector.dispatch": dispatch}).all("vadd")
    assert second.issue == 2 * dispatch
    assert second.start == max(second.issue, first.end)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_full_queue_holds_the_dispatcher_until_the_oldest_entry_starts(depth):
    steps = run(lambda b: [vector_work(b) for _ in range(6)], VECTOR | {"queue.V": depth}).all("vadd")
    assert [step.issue for step in steps[: depth + 1]] == list(range(1, depth + 2))
    assert [step.issue for step in steps[depth + 1 :]] == [step.start for step in steps[1:-depth]]


@pytest.mark.parametrize("cost", [0, 7])
def test_a_barrier_ends_its_cost_after_the_pipe_drains(cost):
    def program(b):
        vector_work(b)
        b.pipe_barrier("V")
        vector_work(b)

    before, barrier, after = run(program, VECTOR | {"flags.barrier": cost}).steps
    assert (barrier.start, barrier.end) == (before.end, before.done + cost)
    assert after.start == barrier.end


@pytest.mark.parametrize("latency", [0, 1, 2])
def test_a_barrier_waits_for_a_result_that_is_one_cycle_away(latency):
    probe = run(lambda b: [vector_work(b), b.pipe_barrier("V")], {"vector.vadd.latency": latency, "flags.barrier": 7})
    assert probe.one("pipe_barrier").busy == latency + 7


def test_a_barrier_waits_for_the_slowest_result_and_not_the_last():
    def program(b):
        vector_work(b, name="vadd")
        vector_work(b, name="vmul")
        b.pipe_barrier("V")

    slow, quick, barrier = run(program, {"vector.vadd.latency": 90, "vector.vmul.latency": 5}).steps
    assert barrier.end == slow.done > quick.done


def test_a_barrier_on_one_pipe_holds_neither_the_dispatcher_nor_another_pipe():
    def program(b):
        loads(128)(b)
        b.pipe_barrier("MTE2")
        vector_work(b)

    load, barrier, addition = run(program, VECTOR).steps
    assert barrier.end == load.done
    assert addition.start == barrier.issue + 1


@pytest.mark.parametrize("cost", [0, 7])
def test_a_barrier_on_all_pipes_holds_the_dispatcher_until_its_cost_after_the_last_result(cost):
    def program(b):
        loads(128)(b)
        vector_work(b)
        b.pipe_barrier("ALL")
        vector_work(b)

    load, addition, barrier, after = run(program, VECTOR | {"flags.barrier": cost}).steps
    assert load.done > addition.done
    assert barrier.end == load.done + cost
    assert after.issue == barrier.end + 1


@pytest.mark.parametrize("latency", [0, 7])
def test_a_flag_fires_its_latency_after_the_work_before_it_and_does_not_hold_the_pipe(latency):
    def program(b):
        vector_work(b)
        b.set_flag("V", "MTE3")
        vector_work(b)
        b.wait_flag("V", "MTE3")

    before, signal, after, wait = run(program, VECTOR | {"flags.latency": latency}).steps
    assert signal.done == before.done + latency
    assert after.start == before.end
    assert (wait.start, wait.end) == (wait.issue, signal.done)


@pytest.mark.parametrize(("latency", "stall"), [(0, 0), (1, 0), (2, 1)])
def test_a_wait_stalls_only_if_it_comes_before_its_flag(latency, stall):
    signal, wait = run(lambda b: b.flag("V", "MTE3"), {"flags.latency": latency}).steps
    assert wait.start == signal.start + 1
    assert wait.busy == stall


def test_a_wait_that_is_issued_before_its_set_ends_when_that_fires():
    def program(b):
        b.wait_flag("V", "MTE3")
        vector_work(b)
        b.set_flag("V", "MTE3")

    wait, addition, _ = run(program, VECTOR | {"flags.latency": 7}).steps
    assert wait.end == addition.done + 7


def test_a_wait_on_the_scalar_pipe_holds_the_dispatcher():
    _, signal, wait, after = run(lambda b: [vector_work(b), b.flag("V", "S"), vector_work(b)], VECTOR).steps
    assert wait.end == signal.done == 41
    assert after.issue == wait.end + 1


def test_the_dispatcher_takes_part_in_a_blocking_op():
    def program(b):
        vector_work(b)
        b.vector("vflip", ub(b, [LANES]), out=ub(b, [LANES], address=BANK), flip_axis=0)  # a scalar loop
        b.set_flag("MTE2", "V")

    addition, flip, after = run(program, VECTOR).steps
    assert flip.start == addition.end
    assert after.issue == flip.end + 1


def handover(slow_core):
    """Two vector cores signal to their cube core. One of them has work to finish first."""

    def program(b):
        b.stream("cube")
        b.sync_block_wait()
        b.stream("vector", copies=2)
        with b.when(b.sub_index().eq(slow_core)):
            vector_work(b, repeats=100)
        b.sync_block_set("V")

    return program


@pytest.mark.parametrize("slow_core", [0, 1])
def test_a_rendezvous_opens_at_the_latest_of_its_sets(slow_core):
    probe = run(handover(slow_core))
    fired = [step.done for step in probe.all("sync_block_set")]
    assert fired[slow_core] > fired[1 - slow_core] + 100
    assert probe.one("sync_block_wait").end == fired[slow_core]


@pytest.mark.parametrize("latency", [0, 250, 251])
def test_a_flag_between_cores_has_a_latency_of_its_own(latency):
    probe = run(handover(0), {"flags.cross_core_latency": latency, "flags.latency": 4})
    assert probe.one("sync_block_wait").end == probe.one("vadd").done + latency


def test_rounds_of_a_rendezvous_open_in_order():
    def program(b):
        b.stream("cube")
        b.sync_block_wait()
        b.sync_block_wait()
        b.stream("vector", copies=2)
        vector_work(b, repeats=100)
        b.sync_block_set("V")
        b.sync_block_set("MTE3")  # it fires first, since its pipe is idle

    probe = run(program)
    first, second = probe.all("sync_block_wait")
    assert first.end == probe.all("sync_block_set", pipe="V")[0].done
    assert second.busy == 0


@pytest.mark.parametrize("cycles", [0, 100])
def test_each_block_begins_with_its_start_up(cycles):
    figures = VECTOR | {"launch.block_cycles": cycles, "cores.vector": 1}
    first, second = run(vector_work, figures, grid=2).steps
    assert first.issue == cycles + 1
    assert second.issue == first.done + cycles + 1


@pytest.mark.parametrize("core", ["vector", "cube"])
def test_cores_start_an_interval_apart(core):
    probe = run(lambda b: [b.stream(core), b.pipe_barrier("ALL")], {f"launch.{core}_interval": 13}, grid=3)
    assert [step.issue for step in probe.steps] == [1, 14, 27]


def test_the_core_that_falls_free_first_takes_the_next_block():
    def program(b):
        with b.when(b.block_index().eq(0)):
            vector_work(b, repeats=200)
        vector_work(b)

    probe = run(program, {"cores.vector": 2}, grid=3)
    assert probe.one(block=2).core == probe.one(block=1).core != probe.all(block=0)[0].core


def test_a_mixed_block_holds_all_its_cores_until_the_last_is_done():
    def program(b):
        b.stream("cube")
        b.pipe_barrier("ALL")
        b.stream("vector")
        vector_work(b)

    probe = run(program, {"cores.cube": 1}, grid=2)
    assert probe.one("pipe_barrier", block=1).issue == probe.one("vadd", block=0).done + 1


def test_the_time_is_the_cycles_at_the_clock_and_the_launch_overhead():
    probe = run(vector_work, VECTOR | {"clock_mhz": 500, "launch.overhead": 3})
    assert probe.result.time_us == pytest.approx(41 / 500 + 3)


def test_a_link_serves_cores_in_the_order_of_time_and_not_of_their_numbers():
    def program(b):
        with b.when(b.block_index().eq(0)):
            vector_work(b)
            b.flag("V", "MTE2")
        loads(4096, per_block=4096)(b)

    probe = run(program, WARM | {"l2.bandwidth": 16}, grid=2)
    late, early = probe.all("load")
    assert early.start < late.start < early.end
    assert (early.busy, late.end - early.end) == (256, 256)
    assert late.latency == L2_LATENCY


def test_a_block_finds_nothing_in_ub_from_the_block_before_it():
    def program(b):
        x, tile = b.pointer("x", kit.F32), ub(b, [LANES])
        with b.when(b.block_index().eq(0)):
            b.vector("vbrc", 1.0, out=tile)
        b.flag("V", "MTE3")
        b.store(tile, b.view(x, b.block_index() * LANES, [LANES]))

    def findings(blocks):
        result = run(program, {"cores.vector": 1}, grid=blocks, values=True).result
        return [finding.kind for finding in result.findings]

    assert findings(1) == []
    assert findings(2) == ["uninitialised"]


def test_each_round_of_a_rendezvous_waits_for_its_own_latest_set():
    def program(b):
        b.stream("cube")
        for _ in range(4):
            b.sync_block_wait()
        b.stream("vector", copies=2)
        for slow_core in (0, 1, 1, 0):
            with b.when(b.sub_index().eq(slow_core)):
                vector_work(b, repeats=100)
            vector_work(b)
            b.sync_block_set("V")

    probe = run(program)
    first, second = ([step.done for step in probe.all("sync_block_set", core=f"vector[{n}]")] for n in (0, 1))
    assert [step.end for step in probe.all("sync_block_wait")] == list(map(max, first, second))


@pytest.mark.parametrize("lag", [1, 2])
def test_a_link_serves_first_the_core_that_is_a_cycle_earlier(lag):
    def program(b):
        x, tile = b.pointer("x", kit.I8), ub(b, [4096], kit.I8)
        source, is_late = b.view(x, b.block_index() * 4096, [4096]), b.block_index().eq(0)
        with b.when(is_late):
            for number in range(lag):
                b.set_flag("V", "MTE3", number)  # a cycle of the dispatcher each
        b.load(source, tile)

    free = dict.fromkeys(["scalar.alu", "scalar.multiply", "scalar.branch", "dma.dispatch"], 0)
    late, early = run(program, WARM | free | {"l2.bandwidth": 16}, grid=2).all("load")
    assert (early.start, late.start) == (0, lag)
    assert (early.end, late.end) == (256, 512)


def test_a_lock_passes_from_block_to_block_at_the_latency_of_l2():
    word = "memref<1xi64, #hivm.address_space<gm>>"
    text = f"""
        func.func @probe(%word: {word}) attributes {{hivm.func_core_type = #hivm.func_core_type<AIV>}} {{
          hivm.hir.sync_block_lock lock_var(%word : {word})
          hivm.hir.sync_block_unlock lock_var(%word : {word})
          return
        }}"""
    probe = Probe(tiletick.simulate("probe.mlir", text=text, launch={"grid": [2]}, figures=BENCH, **QUICK))
    unlock = probe.one("sync_block_unlock", block=0)
    assert probe.one("sync_block_lock", block=0).busy == unlock.busy == L2_LATENCY
    assert probe.one("sync_block_lock", block=1).end == unlock.done + L2_LATENCY


def test_cores_that_take_turns_pay_the_latency_each_way_in_every_round():
    def program(b):
        b.stream("cube")
        for _ in range(3):
            b.sync_block_set("FIX", 0)
            b.sync_block_wait(1)
        b.stream("vector", copies=2)
        for _ in range(3):
            b.sync_block_wait(0)
            b.sync_block_set("V", 1)

    waits = run(program, {"flags.cross_core_latency": 100}).all("sync_block_wait", core="cube[0]")
    assert [step.end for step in waits] == [202, 404, 606]  # each set also takes a cycle to issue
