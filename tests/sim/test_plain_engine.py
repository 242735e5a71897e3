"""The engine, whose processes run ahead of the clock, against plain SimPy processes that wait for every cycle."""

import random
from collections import defaultdict

import pytest
import simpy

from tiletick.sim.engine.core import Core
from tiletick.sim.engine.launch import Kernel, Launch
from tiletick.sim.engine.recorder import ThreadLog
from tiletick.sim.engine.settings import Settings
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Run, Thread
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, Allocation, Pattern
from tiletick.sim.machine.hardware import Hardware, PipeSpec, SpaceSpec
from tiletick.sim.machine.instruction import Access, Cost, Flag, Instruction, Kind, Late

SITE = Site("toy")
PIPES = [
    PipeSpec("issue", "scalar", ordered=True),
    PipeSpec("in", "transfer", 2),
    PipeSpec("alu", "compute", 5),
    PipeSpec("out", "transfer", 1),
    PipeSpec("warp", "compute", inline=True),
]
NAMES = [pipe.name for pipe in PIPES]
CORES = 3
TOY = Hardware("toy", 1000, PIPES, {"core": NAMES}, {"core": CORES}, [SpaceSpec(GLOBAL)], [])
TILE = Access(Allocation("x", GLOBAL, GLOBAL, 0, None, SITE), 64, Pattern(32), Mode.READ)


class Bus:
    """A transfer's time depends on how many began before it, so one that is booked out of turn shows."""

    def __init__(self):
        self.starts = []

    def book(self, thread, start, shift=0):
        end = start + 1 + (sum(other < start for other in self.starts) + shift // 512) % 17
        self.starts.append(start)
        return end, end + 9


def random_programs(seed, bus):
    """For each core, its instructions with their late parts. A port's is its number. Nothing deadlocks."""
    rng, programs = random.Random(seed), [[] for _ in range(CORES)]

    def add(core, pipe, kind, flag=None, late=None, **cost):
        cost = Cost(scalar=rng.randrange(3), blocking=pipe == "warp" or rng.random() < 0.05, **cost)
        way = Late.NOTHING if late is None else Late.SHIFT if kind is Kind.WORK else Late.PORT
        accesses = [TILE] * (way is Late.SHIFT)
        programs[core].append((Instruction("step", SITE, pipe, cost, accesses, kind, flag, late=way), late))

    for _ in range(rng.randrange(150)):
        (core, other), (source, target), choice = rng.sample(range(CORES), 2), rng.sample(NAMES, 2), rng.random()
        small = {"busy": rng.randrange(3)}
        if choice < 0.3:
            add(core, source, Kind.WORK, busy=rng.randrange(30), latency=rng.randrange(20))
        elif choice < 0.5:
            add(core, source, Kind.WORK, late=rng.randrange(9) * 512, transfer=bus.book)
        elif choice < 0.6:
            add(core, source, Kind.DRAIN if source == "issue" else Kind.BARRIER, **small)
        else:
            crossing = choice > 0.9
            flag = Flag("flag", core, source, target)
            port = (other, flag) if crossing else None
            add(core, source, Kind.SET, flag, port, latency=rng.randrange(9), **small)
            add(other if crossing else core, target, Kind.WAIT, flag, port, **small)
    return programs


def by_the_engine(programs):
    run, ports = Run(Launch(Kernel("k", [], {}), CORES, [], []), Settings(), TOY), defaultdict(Semaphore)

    def stream(thread, program):
        for first in range(0, len(program), 7):
            for instruction, late in program[first : first + 7]:
                thread.batch.append(instruction)
                if instruction.late:
                    thread.late.append(ports[late] if instruction.late is Late.PORT else late)
            yield

    for number, program in enumerate(programs):
        run.recorder.threads.append(ThreadLog(number, 0, 0))
        thread = Thread(run, number, number, 0, 1, {})
        run.env.process(Core(run, f"core[{number}]", PIPES).dispatch(thread, stream(thread, program), 0))
    run.env.run()
    return run.recorder.finish("k", 0, streams=["core"], links=[], sources={})


def by_plain_processes(programs):
    """Returns the issue, start, end and done of each row, and the releases."""
    env, times, releases = simpy.Environment(), {}, []
    flags = defaultdict(lambda: simpy.Store(env))

    def until(cycle):
        return env.timeout(max(cycle - env.now, 0))

    def core(number, program, first_row):
        drained, last = dict.fromkeys(NAMES, 0), dict.fromkeys(NAMES, env.timeout(0))
        places = {pipe.name: simpy.Container(env, init=pipe.queue) for pipe in PIPES}

        def execute(row, instruction, late, ahead):
            pipe, kind, cost, issue = instruction.pipe, instruction.kind, instruction.cost, env.now
            flag = flags[late if instruction.late is Late.PORT else (number, instruction.flag)]
            yield ahead[pipe]
            places[pipe].put(1)
            start = env.now
            if kind is Kind.WAIT:
                fired, setter = yield flag.get()
                releases.append((row, setter))
                yield until(fired)
            elif kind is Kind.BARRIER:
                yield until(drained[pipe])
            elif kind is Kind.DRAIN:
                yield env.all_of(ahead.values())
                yield until(max(drained.values()))
            end = done = env.now + cost.busy
            if kind is Kind.WORK:
                end, done = cost.transfer(None, start, late) if cost.transfer else (end, end + cost.latency)
                drained[pipe] = max(drained[pipe], done)
            elif kind is Kind.SET:
                done = max(end, drained[pipe]) + cost.latency
                flag.put((done, row))
            yield until(end)
            times[row] = issue, start, end, done

        for row, (instruction, late) in enumerate(program, first_row):
            yield env.timeout(instruction.cost.scalar)
            yield places[instruction.pipe].get(1)
            last[instruction.pipe] = env.process(execute(row, instruction, late, dict(last)))
            if instruction.cost.blocking or instruction.pipe == "issue":
                yield last[instruction.pipe]
            if instruction.pipe == "issue":
                yield until(drained["issue"])

    for number, program in enumerate(programs):
        env.process(core(number, program, sum(map(len, programs[:number]))))
    env.run()
    return [times[row] for row in sorted(times)], sorted(releases)


@pytest.mark.parametrize("seed", range(60))
def test_the_engine_agrees_with_plain_processes(seed):
    programs = random_programs(seed, Bus())
    timeline = by_the_engine(programs)
    times, releases = by_plain_processes(random_programs(seed, Bus()))
    rows = timeline.rows
    assert list(zip(*(column.tolist() for column in (rows.issue, rows.start, rows.end, rows.done)))) == times
    assert list(zip(*(column.tolist() for column in timeline.releases))) == releases
    shifts = [late for program in programs for instruction, late in program if instruction.late is Late.SHIFT]
    assert timeline.accesses.address.tolist() == [TILE.address + shift for shift in shifts]
