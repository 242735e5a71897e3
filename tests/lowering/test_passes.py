"""No pass of the lowering may hand on a program that `after_pass`, and so the verifier, has not seen."""

import inspect
import pkgutil
import sys
from importlib import import_module

import pytest
from lowering.mixed_programs import SIDE, TARGET, Mixed, launch_of
from lowering.raw_streams import Raw

from tiletick.hw.ascend import lowering
from tiletick.hw.ascend.a2.isa.elementwise import VAbs
from tiletick.sim.dtypes import F16, I32
from tiletick.sim.ir.passes import observing
from tiletick.sim.ir.printer import print_region
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.tile.program import TileProgram

PROGRAMS = (Block, Region, TileProgram)


def text(program):
    program = program.body if isinstance(program, TileProgram) else program
    return print_region(Region([program]) if isinstance(program, Block) else program)


def functions_on_programs():
    """Every public function of the package that takes a program first, so that a new pass is found too."""
    modules = [import_module(found.name) for found in pkgutil.walk_packages(lowering.__path__, f"{lowering.__name__}.")]
    return {
        function.__code__
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
        and not name.startswith("_")
        and next(iter(function.__annotations__.values())) in PROGRAMS
    }


def round_trip(b):
    """A loop from the cube to the vector cores and back, in which a tile waits between stages."""
    with b.loop(0, b.n, 1, [b.zeros()]) as loop:
        x = b.load(b.x, b.at(loop.index))
        scores = b.dot(x, b.load(b.y, b.at(loop.index))) * 2.0
        loop.carried = [loop.carried[0] + b.dot(scores.to(F16), x) * scores]
    b.store(b.out, b.at(b.n), loop.carried[0])
    b.store(b.more, b.program_id(), 1.0)


def staged(b):
    """A buffer in L1, a sum that cannot stay in L0C, and a scalar that the cube needs from the vector cores."""
    buffer, start = b.alloc((SIDE, SIDE), F16, "L1"), b.load(b.more, b.at(b.n))
    b.write(buffer, b.load(b.x, b.at(b.reduce(b.reduce(start, "max"), "max").to(I32))))
    b.store(b.out, b.at(b.n), b.dot(b.read(buffer), b.load(b.y, b.at(b.n)), start))


@pytest.fixture(scope="module")
def history():
    """In order: ("seen", pass, program) from `after_pass`, and ("held", function, program) around each function."""
    events, watched, called = [], functions_on_programs(), set()

    def profile(frame, event, result):
        if event in ("call", "return") and frame.f_code in watched:
            called.add(frame.f_code)
            held = result if isinstance(result, PROGRAMS) else frame.f_locals[frame.f_code.co_varnames[0]]
            events.append(("held", frame.f_code.co_name, text(held)))

    launches = []
    for write in (round_trip, staged):
        write(builder := Mixed())
        launches.append(launch := launch_of(builder.finish(), 2)[0])
        launch.grid = (100, 1, 1)
    raw = Raw()
    raw.loop(raw.n, lambda i, tile: [raw.vector(VAbs, tile)], raw.load(raw.x, 0))
    events += [("seen", "frontend", text(body)) for body in (raw.body, *(launch.program for launch in launches))]
    with observing(lambda name, body: events.append(("seen", name, text(body)))):
        sys.setprofile(profile)
        try:
            lowered = [*map(TARGET.lower, launches), raw.synchronised(TARGET, 2)[0]]
        finally:
            sys.setprofile(None)
    assert called == watched
    return events + [("held", "target", text(stream.body)) for launch in lowered for stream in launch.kernel.streams]


def unseen(history, ignored=None):
    """The functions that took or gave a program that had not been seen."""
    seen, functions = set(), set()
    for event, name, program in history:
        if event == "held" and program not in seen:
            functions.add(name)
        elif event == "seen" and name != ignored:
            seen.add(program)
    return functions


def test_each_program_between_two_passes_is_verified(history):
    assert not unseen(history)


def test_a_pass_that_did_not_report_would_be_noticed(history):
    passes = {name for event, name, _ in history if event == "seen"}
    assert {name for name in passes if not unseen(history, ignored=name)} == set()
