"""Timelines from the real engine on a machine that is not Ascend, and from the demo's kernels."""

import random
from functools import cache

import tiletick
from tiletick.cli.demo import FOLDER
from tiletick.sim.engine.core import Core
from tiletick.sim.engine.executor import Executable
from tiletick.sim.engine.grid import CoreSlot, Grid, Group
from tiletick.sim.engine.launch import Kernel, Launch, Stream
from tiletick.sim.engine.links import Link
from tiletick.sim.engine.settings import Settings
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Run
from tiletick.sim.io.source import Site
from tiletick.sim.ir import unbound
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.machine.hardware import Hardware, PipeSpec, SpaceSpec
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, Kind

PIPES = [
    PipeSpec("issue", "scalar", ordered=True),
    PipeSpec("in", "transfer", 2),
    PipeSpec("alu", "compute", 3, peak=4),
    PipeSpec("out", "transfer", 2),
]
NAMES = [pipe.name for pipe in PIPES]
TOY = Hardware("toy", 1000, PIPES, {"left": NAMES, "right": NAMES}, {"left": 4, "right": 4}, [SpaceSpec("GM")], [])
SHARED = "shared"
"""The family of flags that the threads of a block share."""


def work(pipe, busy, latency=0, **cost):
    return "work", pipe, Cost(busy, latency, **cost), Kind.WORK, None


def set_flag(source, target, family="flag", **cost):
    return "set", source, Cost(**cost), Kind.SET, Flag(family, 0, source, target)


def wait_flag(source, target, family="flag", **cost):
    return "wait", target, Cost(**cost), Kind.WAIT, Flag(family, 0, source, target)


def pair(source, target):
    return [set_flag(source, target), wait_flag(source, target)]


def barrier(pipe, **cost):
    return "barrier", pipe, Cost(**cost), Kind.DRAIN if pipe == "issue" else Kind.BARRIER, None


def over(link, size):
    """A transfer that takes 10 cycles when it has the link to itself and the link is fast enough."""
    return work("in", 10, transfer=lambda thread, start: (max(start + 10, link.book(start, size)),) * 2)


class _Instructions:
    def behaviour(self, op):
        name, pipe, cost, kind, flag = op.attributes["step"]

        def run(thread):
            key = thread.block, flag
            port = thread.run.shared.setdefault(key, Semaphore()) if flag and flag.family == SHARED else None
            thread.batch.append(Instruction(name, op.site, pipe, cost, (), kind, flag, port=port))

        return Handler(run)

    def scalar_cycles(self, op):
        return 0


def simulate(*programs, blocks=1, groups=1, links=(), stagger=0, block_cycles=0, name="toy"):
    """One program for each core of a group. A step's line is its place in its program, from 1."""
    streams = []
    for kind, steps in zip(TOY.cores, programs):
        ops = [
            unbound.instruction("toy")(Site(kind, line), attributes={"step": step})
            for line, step in enumerate(steps, 1)
        ]
        streams.append(Stream(kind, Region([Block((), ops)])))
    run = Run(Launch(Kernel(name, streams, {}), blocks, [], []), Settings(), TOY)
    seats = [
        Group([CoreSlot(Core(run, f"{stream.core}[{n}]", PIPES), {}) for stream in streams], n * stagger)
        for n in range(min(blocks, groups))
    ]
    grid = Grid(run, [Executable(stream.body, _Instructions(), run) for stream in streams])
    return grid.simulate(seats, links, block_cycles=block_cycles, launch_us=1)


def random_programs(rng, link=None, faults=0.0):
    """Two programs that cannot deadlock, unless `faults` drops some of their sets."""
    programs = [], []
    for _ in range(rng.randrange(40)):
        own, other = rng.sample(programs, 2)
        source, target = rng.sample(NAMES, 2)
        small = {"busy": rng.randrange(3), "scalar": rng.randrange(3)}
        choice = rng.random()
        if choice < 0.5:
            cost = {"scalar": rng.randrange(4), "blocking": rng.random() < 0.1}
            own.append(work(source, rng.randrange(30), rng.choice([0, 5, 60]), **cost))
        elif choice < 0.6:
            own.append(over(link, rng.randrange(200)) if link else barrier("issue"))
        elif choice < 0.7:
            own.append(barrier(source, **small))
        else:
            family, waiter = rng.choice([("flag", own), (SHARED, other)])
            flag = Flag(family, int(own is programs[0]), source, target)
            if rng.random() >= faults:
                own.append((*set_flag(source, target, latency=rng.randrange(8), **small)[:4], flag))
            waiter.append((*wait_flag(source, target, **small)[:4], flag))
    return programs


def random_timeline(seed):
    rng, link = random.Random(seed), Link("bus", 4)
    programs = random_programs(rng, link, faults=rng.choice([0, 0, 0, 0.2]))
    shape = {"blocks": rng.randint(1, 5), "groups": rng.randint(1, 3), "stagger": rng.choice([0, 7])}
    return simulate(*programs, links=[link], block_cycles=rng.choice([0, 20]), **shape)


@cache
def demo(name):
    return tiletick.simulate(FOLDER / f"{name}.mlir", launch=FOLDER / "launch.json", values=False).timelines[0]
