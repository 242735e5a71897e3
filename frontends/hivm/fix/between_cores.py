"""Fix-its for a race between a block's cube and vector cores: "ready" flags, and "free" flags in return.

Nothing in the text says which access was meant to come first. We take the n-th write to be for the n-th read, since
the cores have no other way of handing data over, and propose nothing unless the two happen equally often.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise, product, takewhile

import numpy as np

from tiletick.frontends.hivm.fix.edits import Cost, FixIt, Place
from tiletick.frontends.hivm.fix.ids import Ids, flag_rules
from tiletick.frontends.hivm.fix.insertions import SyncPrinter
from tiletick.frontends.hivm.fix.outline import Outline, is_loop
from tiletick.frontends.hivm.fix.trial_runs import Race, Side, TrialRun, TrialRuns
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.sim.columns import distinct
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.flag_placement import Point
from tiletick.sim.machine.instruction import Flag, Kind

_MAX_CREDITS = 8
_WRITE_BACK = "hivm.hir.dcci"

Moment = tuple[int, ...]
"""An iteration number for each loop around an op."""


def _levels(outline: Outline, op: Operation) -> list[Operation]:
    """For each depth of loops, the op or what holds it there. Both vector cores must set, so never inside a branch."""
    chain = outline.chain(op)
    return [chain[0], *(inner for outer, inner in pairwise(chain) if is_loop(outer))]


def _once_visible(outline: Outline, writing: Operation) -> Place:
    """Other cores see a scalar store only when its cache line is written back, so wait for a `dcci` that follows."""
    later = outline.after(writing)
    scalar_work = takewhile(lambda op: op.name.startswith(("arith.", "memref.", "affine.", _WRITE_BACK)), later)
    write_backs = [op for op in scalar_work if op.name == _WRITE_BACK]
    return Point(write_backs[-1] if write_backs else writing, after=True)


class BetweenCores:
    def __init__(self, outline: Outline, printer: SyncPrinter, ids: Ids, trials: TrialRuns) -> None:
        self._outline, self._ids, self._trials = outline, ids, trials
        self._op = partial(printer.cross_core, outline)

    def proposals(self, race: Race) -> Iterator[list[FixIt]]:
        free = self._ids.between_cores()
        for writer, reader in ((race.earlier, race.later), (race.later, race.earlier)):
            writes = [_accesses(run, writer, reading=False) for run in self._trials.runs]
            reads = [_accesses(run, reader, reading=True) for run in self._trials.runs]
            if not (any(writes) and any(reads)):
                continue
            around = [list(enumerate(_levels(self._outline, side.op)))[::-1] for side in (writer, reader)]
            for (depth, writing), (other_depth, reading) in product(*around):
                if any(len(_turns(w, depth)) != len(_turns(r, other_depth)) for w, r in zip(writes, reads)):
                    continue
                if not free:
                    yield from ([self._ready(flag, writer, writing, reader, reading)] for flag in self._shared(writer))
                    continue
                ready = self._ready(free[0], writer, writing, reader, reading)
                yield [ready]
                credits = min(_reuse_distance(each, depth) for each in writes)
                if depth and other_depth:
                    yield [self._free(free[0], writer, writing, reader, reading, credits)]
                if depth and other_depth and free[1:]:
                    yield [ready, self._free(free[1], writer, writing, reader, reading, credits)]

    def _shared(self, writer: Side) -> list[Flag]:
        """The ids that the writer's pipe signals with. One can serve twice if both cores keep the same order."""
        flags: dict[Flag | None, None] = {}
        for run in self._trials.runs:
            timeline = run.timeline
            own = timeline.threads.stream[timeline.rows.thread] == timeline.streams.index(writer.core)
            sets = np.flatnonzero(own & (timeline.rows.kind == Kind.SET))
            for row in sets[distinct(run.evidence.flag[sets], timeline.rows.pipe[sets])[0]].tolist():
                if timeline.pipe_name(row) == writer.pipe:
                    flags[timeline.form(row).flag] = None
        family = flag_rules(self._trials.hardware).between_cores.family
        return [flag for flag in flags if flag and flag.family == family]

    def _ready(self, flag: Flag, writer: Side, writing: Operation, reader: Side, reading: Operation) -> FixIt:
        insertions = [
            self._op(_once_visible(self._outline, writing), Kind.SET, writer.core, writer.pipe, flag),
            self._op(Point(reading), Kind.WAIT, reader.core, writer.pipe, flag),
        ]
        why = f"orders {Race(writer, reader, False)}, taking each write to be for the matching read"
        return FixIt(f"a set and a wait of {flag}", why, Cost.CROSS_CORE, insertions, [flag])

    def _free(
        self, flag: Flag, writer: Side, writing: Operation, reader: Side, reading: Operation, credits: int
    ) -> FixIt:
        priming, draining = Point(self._outline.chain(reading)[0]), Point(self._outline.chain(writing)[0], after=True)
        insertions = [
            self._op(priming, Kind.SET, reader.core, reader.pipe, flag, credits),
            self._op(Point(writing), Kind.WAIT, writer.core, reader.pipe, flag),
            self._op(Point(reading, after=True), Kind.SET, reader.core, reader.pipe, flag),
            self._op(draining, Kind.WAIT, writer.core, reader.pipe, flag, credits),
        ]
        what = f"a wait and a set of {flag}, primed so that the {writer.core} core can be {credits} ahead"
        return FixIt(what, f"orders {Race(reader, writer, True)}", Cost.CROSS_CORE, insertions, [flag])


def _accesses(run: TrialRun, side: Side, *, reading: bool) -> list[tuple[Moment, int]]:
    """When and where the op touches global memory, in the first thread that runs it."""
    timeline, accesses = run.timeline, run.timeline.accesses
    chosen = np.flatnonzero(
        run.rows_of([side.op])[accesses.row] & run.in_global & ((accesses.mode == Mode.READ) == reading)
    )
    thread = timeline.rows.thread[accesses.row[chosen]]
    return [
        (tuple(level.number for level in run.loop_nest(accesses.row[access])), int(accesses.address[access]))
        for access in chosen[thread == thread[:1]].tolist()
    ]


def _turns(accesses: Sequence[tuple[Moment, int]], depth: int) -> dict[Moment, int]:
    return {moment: turn for turn, moment in enumerate(dict.fromkeys(moment[:depth] for moment, _ in accesses))}


def _reuse_distance(writes: Sequence[tuple[Moment, int]], depth: int) -> int:
    """After how many turns an address is written again."""
    turns, distance = _turns(writes, depth), _MAX_CREDITS
    last: dict[int, int] = {}
    for moment, address in writes:
        turn = turns[moment[:depth]]
        distance = min(distance, turn - last.get(address, turn) or distance)
        last[address] = turn
    return distance
