"""Where the missing set behind a deadlock, or the missing wait behind a flag left set, could go."""

from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from tiletick.frontends.hivm.fix.edits import Cost, Insertion, Point, Remedy
from tiletick.frontends.hivm.fix.ids import event_operands
from tiletick.frontends.hivm.fix.outline import Outline, constant, is_loop
from tiletick.frontends.hivm.fix.spelling import Speller
from tiletick.frontends.hivm.fix.survey import Run, Side, Survey
from tiletick.hw.ascend.a2.isa.chip import COUNTER, FLAG
from tiletick.sim.machine.instruction import Flag, Kind

_OTHER_CORE = {"cube": "vector", "vector": "cube"}


def missing_halves(outline: Outline, speller: Speller, survey: Survey) -> Iterator[Remedy]:
    """Guesses, to be judged by running them. Each op involved gets its likeliest in before any gets a second."""
    faulty = sorted((run for run in survey.runs if run.faults), key=lambda run: len(run.timeline))
    suspects = [
        _guesses(outline, speller, run, label.row, Kind.SET if finding.kind == "deadlock" else Kind.WAIT)
        for run in dict.fromkeys([faulty[-1], faulty[0]])
        for finding in run.faults
        for label in finding.labels
        if label.row >= 0
    ]
    seen = set()
    for guess in filter(None, chain.from_iterable(zip_longest(*suspects))):
        if (key := tuple((point, *ops) for point, ops in guess.insertions)) not in seen:
            seen.add(key)
            yield guess


def _guesses(outline: Outline, speller: Speller, run: Run, row: int, missing: Kind) -> Iterator[Remedy]:
    flag, side, present = run.timeline.form(row).flag, run.side(row), Kind(run.timeline.rows.kind[row])
    if flag is None or flag.family not in (FLAG, COUNTER) or side is None or present is missing:
        return
    why = f"balances the {present.name.lower()} on line {side.op.line}"
    for ends in _priming(outline, speller, run, side, flag) if missing is Kind.SET else ():
        yield Remedy(f"the missing set that primes {flag}, and the wait that drains it", why, Cost.MISSING_HALF, ends)
    # A loop that is drained but not primed, or the reverse, has lost one op inside and one outside.
    loops = outline.loops(side.op) if flag.family == FLAG else []
    same_flag = run.sides(run.evidence.flag == run.evidence.flag[row])
    outside = {outline.block[each.op] for each in same_flag}
    other_ends = [
        speller.at(Point(loop, missing is Kind.SET)).flag(present, flag).insertion
        for loop in loops
        if outline.block[loop] in outside
    ]
    places = _within_core if flag.family == FLAG else _between_cores
    for insertion in places(outline, speller, run, row, side, flag, missing):
        yield Remedy(f"the missing {missing.name.lower()} of {flag}", why, Cost.MISSING_HALF, [insertion])
        for end in other_ends if insertion.point.op not in loops else ():
            yield Remedy(f"the missing set and wait of {flag}", why, Cost.MISSING_HALF, [insertion, end])


def _priming(outline: Outline, speller: Speller, run: Run, waiting: Side, flag: Flag) -> Iterator[list[Insertion]]:
    loops = outline.loops(waiting.op)
    if flag.family == FLAG:
        for loop in loops:
            before, after = speller.at(Point(loop)), speller.at(Point(loop, after=True))
            yield [before.flag(Kind.SET, flag).insertion, after.flag(Kind.WAIT, flag).insertion]
        return
    pipe = _set_pipe(waiting)
    for mover in _movers(run, _OTHER_CORE[waiting.core]) if loops else ():
        if mover.pipe == pipe and (around := outline.loops(mover.op)):
            before, after = speller.at(Point(around[0])), speller.at(Point(loops[0], after=True))
            yield [
                before.cross_core(Kind.SET, mover.core, pipe, flag.id, outline.ffts(around[0])).insertion,
                after.cross_core(Kind.WAIT, waiting.core, pipe, flag.id, None).insertion,
            ]


def _within_core(
    outline: Outline, speller: Speller, run: Run, row: int, side: Side, flag: Flag, missing: Kind
) -> Iterator[Insertion]:
    rows, is_set = run.timeline.rows, missing is Kind.SET
    on_flag = run.evidence.flag == run.evidence.flag[row]
    partners = [each.op for each in run.sides(on_flag & (rows.kind != missing)) if each.core == side.core]
    alike = [each.op for each in run.sides(on_flag & (rows.kind == missing)) if each.core == side.core]
    pipe = flag.source if is_set else flag.target
    working = {op for each in run.sides(rows.kind == Kind.WORK) if each.pipe == pipe for op in outline.chain(each.op)}

    for partner in dict.fromkeys([side.op, *partners]):
        neighbours = sorted(outline.block[partner].operations, key=lambda op: abs(op.start - partner.start))
        points = [Point(partner, not is_set), *(Point(op, is_set) for op in neighbours if op in working)]
        values = [value for pipes, value in event_operands(partner) if pipes == (flag.source, flag.target)]
        computed = [value for value in values if constant(value) is None]
        for loop in outline.loops(partner):  # the set that primes it, or the wait that drains it
            yield speller.at(Point(loop, not is_set)).flag(missing, flag).insertion
        for point in points:
            if not computed:
                yield speller.at(point).flag(missing, flag).insertion
            for value in computed:
                if value.owner is None or value.owner.end <= point.place[0]:
                    yield speller.at(point).flag(missing, flag, value.name).insertion
    for op in alike:  # one branch has it, so perhaps the other should
        for branch in (outer for outer in outline.chain(op) if outer.name == "scf.if"):
            for other in branch.children():
                if other in working and other not in outline.chain(op):
                    yield speller.at(Point(other, is_set)).flag(missing, flag).insertion


def _between_cores(
    outline: Outline, speller: Speller, run: Run, row: int, side: Side, flag: Flag, missing: Kind
) -> Iterator[Insertion]:
    core, pipe, is_set = _OTHER_CORE[side.core], _set_pipe(side), missing is Kind.SET
    for op in outline.source.operations if is_set and pipe else ():  # stuck at the start, nothing has run to go by
        if op.name.endswith("sync_block_set") and op.attributes.get("static_flag_id") == flag.id:
            for loop in outline.loops(op)[:1] if op.attributes["tcore_type"] == core.upper() else ():
                yield speller.at(Point(loop)).cross_core(missing, core, pipe, flag.id, outline.ffts(loop)).insertion
    movers = _movers(run, core) if pipe else []
    for mover in movers if is_set else _addressees(outline, run, side) or movers:
        if mover.pipe == pipe or not is_set:
            around = outline.chain(mover.op)
            points = [Point(op, is_set) for op in reversed(around)]
            for point in [*points, *(Point(op, not is_set) for op in around if is_loop(op))]:
                yield speller.at(point).cross_core(missing, core, pipe, flag.id, outline.ffts(point.op)).insertion


def _addressees(outline: Outline, run: Run, setter: Side) -> list[Side]:
    """The other core's ops that share bytes with the transfer that a set follows."""
    earlier = [
        mover.op
        for mover in _movers(run, setter.core)
        if mover.pipe == _set_pipe(setter)
        and mover.op.start < setter.op.start
        and outline.block[setter.op] in map(outline.block.get, outline.chain(mover.op))
    ]
    announced = run.rows_of(sorted(earlier, key=lambda op: op.start)[-1:])
    one, other = (run.timeline.accesses.row[side] for side in run.handovers)
    chosen = np.zeros(len(run.timeline), bool)
    chosen[np.r_[one[announced[other]], other[announced[one]]]] = True
    return run.sides(chosen)


def _set_pipe(side: Side) -> str:
    """Both halves of a cross-core flag name it. A `sync_block` has no halves, and gives ""."""
    return str(side.op.attributes.get("tpipe", "")).removeprefix("PIPE_")


def _movers(run: Run, core: str) -> list[Side]:
    """The ops of one kind of core that touch global memory."""
    moves = np.zeros(len(run.timeline), bool)
    moves[run.timeline.accesses.row[run.in_global]] = True
    return [side for side in run.sides(moves) if side.core == core]
