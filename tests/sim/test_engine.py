"""The engine on a machine of its own, with times worked out by hand."""

import pytest

from tiletick.sim.engine.core import Core
from tiletick.sim.engine.executor import Executable
from tiletick.sim.engine.grid import CoreSlot, Grid, Group
from tiletick.sim.engine.launch import Kernel, Launch, Stream
from tiletick.sim.engine.links import Link
from tiletick.sim.engine.settings import Settings
from tiletick.sim.engine.thread import Handler, Run
from tiletick.sim.io.source import Site
from tiletick.sim.ir import unbound
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.machine.hardware import Hardware, PipeSpec, SpaceSpec
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, Kind
from tiletick.sim.timeline.record import State

SITE = Site("toy")
PIPES = [PipeSpec("issue", "scalar", ordered=True), PipeSpec("in", "transfer", 2), PipeSpec("alu", "compute", 2)]
TOY = Hardware("toy", 1000, PIPES, {"core": ["issue", "in", "alu"]}, {"core": 2}, [SpaceSpec("GM")], [])
READY = Flag("flag", 0, "in", "alu")


class Toy:
    def behaviour(self, op):
        return Handler(lambda thread: thread.batch.append(op.attributes["instruction"]))

    def scalar_cycles(self, op):
        return 0


def work(pipe, busy, latency=0, transfer=None):
    return Instruction("work", SITE, pipe, Cost(busy, latency, 1, transfer=transfer))


def sync(kind, pipe):
    return Instruction("sync", SITE, pipe, Cost(), kind=kind, flag=READY if kind in (Kind.SET, Kind.WAIT) else None)


def simulate(*instructions, blocks=1, links=()):
    body = Region([Block((), [unbound.instruction("toy")(SITE, attributes={"instruction": i}) for i in instructions])])
    run = Run(Launch(Kernel("k", [Stream("core", body)], {}), blocks, [], []), Settings(), TOY)
    groups = [Group([CoreSlot(Core(run, f"core[{n}]", PIPES), {})]) for n in range(min(blocks, 2))]
    return Grid(run, [Executable(body, Toy(), run)]).simulate(groups, links, block_cycles=0, launch_us=1)


def test_pipes_run_side_by_side_and_overlap_their_own_latency():
    timeline = simulate(work("in", 10, 100), work("in", 10, 100), work("alu", 50))
    assert timeline.rows.start.tolist() == [1, 11, 3]
    assert timeline.rows.done.tolist() == [111, 121, 53]
    assert (timeline.cycles, timeline.time_us) == (121, pytest.approx(1.121))


def test_a_set_fires_when_its_pipe_has_drained_without_holding_it():
    timeline = simulate(
        work("in", 10, 100), sync(Kind.SET, "in"), work("in", 5), sync(Kind.WAIT, "alu"), work("alu", 7)
    )
    assert timeline.rows.start.tolist()[2] == 11
    assert timeline.rows.start.tolist()[4] == 111
    assert [column.tolist() for column in timeline.releases] == [[3], [1]]


def test_a_barrier_holds_one_pipe_and_a_drain_holds_all():
    timeline = simulate(work("in", 10, 100), sync(Kind.BARRIER, "in"), work("in", 1), work("alu", 1))
    assert timeline.rows.start.tolist() == [1, 11, 111, 4]
    assert simulate(work("in", 10, 100), sync(Kind.DRAIN, "issue"), work("alu", 1)).rows.start[2] == 112


def test_a_full_queue_holds_the_dispatcher():
    timeline = simulate(*(work("in", 100) for _ in range(4)), work("alu", 1))
    assert timeline.rows.issue.tolist() == [1, 2, 3, 101, 102]


def test_cores_share_a_link():
    def run(blocks):
        link = Link("bus", 10)
        move = work("in", 100, transfer=lambda thread, start: (max(start + 100, link.book(start, 1000)),) * 2)
        return simulate(*[move] * 10, blocks=blocks, links=[link])

    assert run(1).cycles == 1001
    both = run(2)
    assert (both.cycles, both.links[0].carried) == (2001, 20000)
    assert both.rows.contention.sum() == 1900


def test_blocks_beyond_the_cores_take_turns():
    timeline = simulate(work("alu", 99), blocks=5)
    assert timeline.threads.start.tolist() == [0, 0, 100, 100, 200]
    assert timeline.cycles == 300


def test_a_deadlock_is_recorded_and_not_silent():
    timeline = simulate(sync(Kind.WAIT, "alu"), *(work("alu", 1) for _ in range(5)), blocks=3)
    assert timeline.rows.state.tolist()[:3] == [State.STUCK, State.QUEUED, State.QUEUED]
    assert timeline.threads.end.tolist() == [-1, -1, -1]
    assert timeline.threads.held_by.tolist() == [2, 2, -1]
    assert timeline.threads.core.tolist() == [0, 1, -1]
