"""Where the missing set behind a deadlock, or the missing wait behind a flag left set, could go."""

from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from tiletick.frontends.hivm.fix.edits import Cost, FixIt, Insertion, position
from tiletick.frontends.hivm.fix.ids import L0_PIPES, event_operands, flag_rules, written_flags
from tiletick.frontends.hivm.fix.insertions import SyncPrinter
from tiletick.frontends.hivm.fix.outline import Outline, is_loop
from tiletick.frontends.hivm.fix.trial_runs import Side, TrialRun, TrialRuns
from tiletick.frontends.hivm.placement import CUBE, VECTOR
from tiletick.frontends.hivm.printer import Typed
from tiletick.sim.ir.flag_placement import Point, priming
from tiletick.sim.machine.instruction import Flag, Kind

_OTHER_CORE = {CUBE: VECTOR, VECTOR: CUBE}


def matching_ops(outline: Outline, printer: SyncPrinter, trials: TrialRuns) -> Iterator[FixIt]:
    """To be judged by running them. First comes the likeliest for each op involved, then the second likeliest."""
    faulty = sorted((run for run in trials.runs if run.faults), key=lambda run: len(run.timeline))
    suspects = [
        _guesses(outline, printer, run, label.row, Kind.SET if finding.kind == "deadlock" else Kind.WAIT)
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


def _guesses(outline: Outline, printer: SyncPrinter, run: TrialRun, row: int, missing: Kind) -> Iterator[FixIt]:
    flag, side, present = run.timeline.form(row).flag, run.side(row), Kind(run.timeline.rows.kind[row])
    families = [rule.family for rule in flag_rules(run.timeline.hardware)]
    if flag is None or flag.family not in families or side is None or present is missing:
        return
    is_within_core = bool(flag.source)
    why = f"balances the {present.name.lower()} on line {side.op.line}"
    for ends in _priming(outline, printer, run, side, flag) if missing is Kind.SET else ():
        yield FixIt(f"the missing set that primes {flag}, and the wait that drains it", why, Cost.UNMATCHED_FLAG, ends)
    # A loop that is drained but not primed, or the reverse, has lost one op inside and one outside.
    loops = outline.loops(side.op) if is_within_core else []
    same_flag = run.sides(run.evidence.flag == run.evidence.flag[row])
    outside = {outline.block[each.op] for each in same_flag}
    other_ends = [
        printer.flag(Point(loop, missing is Kind.SET), present, flag)
        for loop in loops
        if outline.block[loop] in outside
    ]
    places = _within_core if is_within_core else _between_cores
    for insertion in places(outline, printer, run, row, side, flag, missing):
        yield FixIt(f"the missing {missing.name.lower()} of {flag}", why, Cost.UNMATCHED_FLAG, [insertion])
        for end in other_ends if insertion.point.op not in loops else ():
            yield FixIt(f"the missing set and wait of {flag}", why, Cost.UNMATCHED_FLAG, [insertion, end])


def _priming(
    outline: Outline, printer: SyncPrinter, run: TrialRun, waiting: Side, flag: Flag
) -> Iterator[list[Insertion]]:
    loops = outline.loops(waiting.op)
    if (flag.source, flag.target) == L0_PIPES:  # these are primed once for the whole kernel, loop or no loop
        outermost = outline.chain(waiting.op)[0]
        before, after = Point(outermost), Point(outline.block[outermost].operations[-1])
        named = written_flags(waiting.op, flag_rules(run.timeline.hardware))
        for flags in ([each for each in named if (each.source, each.target) == L0_PIPES] or [flag], [flag]):
            yield [printer.flag(before, Kind.SET, *flags), printer.flag(after, Kind.WAIT, *flags)]
    if flag.source:
        for before, after in map(priming, loops):
            yield [printer.flag(before, Kind.SET, flag), printer.flag(after, Kind.WAIT, flag)]
        return
    pipe = _set_pipe(waiting)
    for mover in _movers(run, _OTHER_CORE[waiting.core]) if loops else ():
        if mover.pipe == pipe and (around := outline.loops(mover.op)):
            yield [
                printer.cross_core(outline, Point(around[0]), Kind.SET, mover.core, pipe, flag),
                printer.cross_core(outline, Point(loops[0], after=True), Kind.WAIT, waiting.core, pipe, flag),
            ]


def _within_core(
    outline: Outline, printer: SyncPrinter, run: TrialRun, row: int, side: Side, flag: Flag, missing: Kind
) -> Iterator[Insertion]:
    rows, is_set = run.timeline.rows, missing is Kind.SET
    on_flag = run.evidence.flag == run.evidence.flag[row]
    partners = [each.op for each in run.sides(on_flag & (rows.kind != missing)) if each.core == side.core]
    alike = [each.op for each in run.sides(on_flag & (rows.kind == missing)) if each.core == side.core]
    pipe = flag.source if is_set else flag.target
    working = {op for each in run.sides(rows.kind == Kind.WORK) if each.pipe == pipe for op in outline.chain(each.op)}

    # An op may name an id that it had no use for in this run.
    rules, ops = flag_rules(run.timeline.hardware), outline.function(side.op).walk()
    partners += (op for op in ops if op.group("sync_related_args") and flag in written_flags(op, rules))
    for partner in dict.fromkeys([side.op, *partners]):
        neighbours = sorted(outline.block[partner].operations, key=lambda op: abs(op.start - partner.start))
        points = [Point(partner, not is_set), *(Point(op, is_set) for op in neighbours if op in working)]
        values = [value for pipes, value in event_operands(partner) if pipes == (flag.source, flag.target)]
        computed = [value for value in values if value.constant is None]
        for loop in outline.loops(partner):  # the set that primes it, or the wait that drains it
            yield printer.flag(Point(loop, not is_set), missing, flag)
        for point in points:
            if not computed:
                yield printer.flag(point, missing, flag)
            for value in computed:
                if value.owner is None or value.owner.end <= position(point)[0]:
                    yield printer.flag(point, missing, flag, event=Typed(value.name, "i64"))
    for op in alike:  # one branch has it, so perhaps the other should
        for branch in (outer for outer in outline.chain(op) if outer.name == "scf.if"):
            for other in branch.children():
                if other in working and other not in outline.chain(op):
                    yield printer.flag(Point(other, is_set), missing, flag)


def _between_cores(
    outline: Outline, printer: SyncPrinter, run: TrialRun, row: int, side: Side, flag: Flag, missing: Kind
) -> Iterator[Insertion]:
    core, pipe, is_set = _OTHER_CORE[side.core], _set_pipe(side), missing is Kind.SET
    for op in outline.source.operations if is_set and pipe else ():  # if it is stuck at the start, only the text tells
        if op.name.endswith("sync_block_set") and op.attributes.get("static_flag_id") == flag.id:
            for loop in outline.loops(op)[:1] if op.attributes["tcore_type"] == core.upper() else ():
                yield printer.cross_core(outline, Point(loop), missing, core, pipe, flag)
    movers = _movers(run, core) if pipe else []
    for mover in movers if is_set else _addressees(outline, run, side) or movers:
        if mover.pipe == pipe or not is_set:
            around = outline.chain(mover.op)
            points = [Point(op, is_set) for op in reversed(around)]
            for point in [*points, *(Point(op, not is_set) for op in around if is_loop(op))]:
                yield printer.cross_core(outline, point, missing, core, pipe, flag)


def _addressees(outline: Outline, run: TrialRun, setter: Side) -> list[Side]:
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
    """Both the set and the wait of a cross-core flag name it. A `sync_block` is neither, and gives ""."""
    return str(side.op.attributes.get("tpipe", "")).removeprefix("PIPE_")


def _movers(run: TrialRun, core: str) -> list[Side]:
    """The ops of one kind of core that touch global memory."""
    moves = np.zeros(len(run.timeline), bool)
    moves[run.timeline.accesses.row[run.in_global]] = True
    return [side for side in run.sides(moves) if side.core == core]
