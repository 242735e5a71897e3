"""The unit flag: a handshake between M and FIX on L0C, in place of explicit flags.

Each 512 bytes of L0C have one bit. An enabled product waits until the bits of its result are 0, and an enabled
`fixpipe` until those of its source are 1. An op that updates then flips them (Ascend C's manual, "UnitFlag").

The bits are followed in program order. An op that flips them issues a hidden set, and an op that needs the flip waits
for that set. An op that finds a bit wrong waits for a flag that nothing sets.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import lru_cache, partial
from typing import Any, NamedTuple

from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.chip import FLAG, UNIT_FLAG
from tiletick.hw.ascend.ops import UnitFlagOp
from tiletick.sim.engine.thread import Thread
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import Pattern, View
from tiletick.sim.machine.instruction import Flag, Instruction
from tiletick.sim.timeline.findings import Finding, Label

_BLOCK = 512
_FRACTAL = 1024
"""Sixteen by sixteen results. Both pipes work on whole fractals."""
_MOST_BYTES = 1 << 22
"""Far more than L0C holds. Bits past this are not followed; such a buffer is a `capacity` finding."""
_OTHER = {"M": "FIX", "FIX": "M"}
_NEVER = Flag(UNIT_FLAG, 0, name="the unit flag")


class UnitMode(StrEnum):
    DISABLED = "DISABLED"
    WAITS = "ENABLED_WITHOUT_UPDATE"
    UPDATES = "ENABLED_WITH_UPDATE"
    AS_NEEDED = "ENABLED_AS_NEEDED"
    """Not the hardware's: one of the two above, taken to be the right one. It orders the pipes, and never hangs.

    Our own lowering asks for it, and it stands in where the IR does not show the mode.
    """


_MODES = {mode.value: mode for mode in UnitMode}


def mode_of(names: Sequence[str], conditions: Sequence[int]) -> UnitMode:
    """The first mode whose condition holds. One spelling of `fixpipe` drops the conditions."""
    if conditions:
        names = [name for name, holds in zip(names, conditions) if holds][:1]
    modes = {_MODES.get(name, UnitMode.DISABLED) for name in names} or {UnitMode.DISABLED}
    return modes.pop() if len(modes) == 1 else UnitMode.AS_NEEDED


@lru_cache(maxsize=1024)
def blocks_of(address: int, pattern: Pattern) -> int:
    """The blocks of the fractals that some bytes lie in, as a bit mask."""
    mask = 0
    for offset in pattern.offsets().tolist() if pattern.run else ():
        begin, end = max(offset, 0) // _FRACTAL * _FRACTAL, -(-(offset + pattern.run) // _FRACTAL) * _FRACTAL
        low, high = (min(max(address + byte, 0), _MOST_BYTES) // _BLOCK for byte in (begin, end))
        mask |= (1 << high) - (1 << low)
    return mask


def _bytes_of(mask: int) -> str:
    low, high = (mask & -mask).bit_length() - 1, mask.bit_length()
    some = "" if mask == (1 << high) - (1 << low) else f"{mask.bit_count()} blocks within "
    return f"{some}L0C bytes {low * _BLOCK}..{high * _BLOCK - 1}"


class _Flip(NamedTuple):
    """An op that updated the bits."""

    blocks: int
    """Those that nothing has flipped since."""
    pipe: str
    site: Site
    thread: int
    number: int
    """How many sets its pipe had issued in that thread, with its own."""
    busy: int


class _CoreBits:
    """One core's unit flags. They outlast a block, and the kernel."""

    def __init__(self) -> None:
        self.ones = 0
        self.flips: list[_Flip] = []
        self.judged = True
        """False once an op has hung, or has had a mode that is not known."""

    def last_flips(self, blocks: int, pipe: str) -> list[_Flip]:
        return [flip for flip in self.flips if flip.blocks & blocks and flip.pipe == pipe]

    def flip(self, new: _Flip) -> None:
        self.ones = self.ones | new.blocks if new.pipe == "M" else self.ones & ~new.blocks
        older = (flip._replace(blocks=flip.blocks & ~new.blocks) for flip in self.flips if flip.blocks & ~new.blocks)
        self.flips = [*older, new]


class _BitsByCore(dict[int, _CoreBits]):
    pass


class _Progress:
    """One thread's use of them."""

    def __init__(self, bits: _CoreBits) -> None:
        self.bits = bits
        self.sets = dict.fromkeys(_OTHER, 0)
        self.taken = dict.fromkeys(_OTHER, 0)
        """By the pipe that issued the sets."""
        self.on_flags: set[int] = set()
        """The groups of ops for which the library has fallen back to ordinary flags."""


class Handshake:
    """One op's side of it."""

    def __init__(self, op: UnitFlagOp, context: Context, pipe: str) -> None:
        self._op, self._context, self._pipe, self._other = op, context, pipe, _OTHER[pipe]
        self._set = context.set_flag(op.site, Flag(UNIT_FLAG, 0, pipe, self._other), hidden=True)
        self._wait = context.wait_flag(op.site, Flag(UNIT_FLAG, 0, self._other, pipe), hidden=True)
        self._group = op.unit_flag_group_id

    def fall_back(self, thread: Thread, mode: UnitMode, *, narrow: bool = False) -> tuple[UnitMode, list[Instruction]]:
        """The mode that the library passes to the hardware, and the flags that it puts before the op.

        In compiler 2.1.0, which puts ops in groups, an updating product that is `narrow` (it fills only some columns
        of its buffer) leaves the bits alone. Its group then uses ordinary flags until the next product.
        """
        if self._group is None:
            return mode, []
        on_flags, steps = self._progress(thread).on_flags, []
        if self._group in on_flags:
            flag = Flag(FLAG, self._context.library_id, self._other, self._pipe)
            ends = self._context.set_flag, self._context.wait_flag
            steps = [end(self._op.site, flag, hidden=True) for end in ends]
            if self._pipe == "FIX":
                return UnitMode.DISABLED, steps
            on_flags.remove(self._group)
            if mode is UnitMode.WAITS:
                return UnitMode.DISABLED, steps
        if narrow and mode is UnitMode.UPDATES:
            on_flags.add(self._group)
            return UnitMode.WAITS, steps
        return mode, steps

    def acquire(self, thread: Thread, mode: UnitMode, views: Sequence[View]) -> tuple[list[Instruction], int]:
        """The waits to put before the op, and the busy cycles of the op that it waits for."""
        if mode is UnitMode.DISABLED:
            return [], 0
        progress, blocks = self._progress(thread), _covered(views)
        bits = progress.bits
        bits.judged &= mode is not UnitMode.AS_NEEDED
        wrong = blocks & (bits.ones if self._pipe == "M" else ~bits.ones)
        if wrong and bits.judged:
            bits.judged = False
            thread.run.observe(self._hang(thread, bits, wrong))
            return [self._context.wait_flag(self._op.site, _NEVER, hidden=True, pipe=self._pipe)], 0
        flips = [flip for flip in bits.last_flips(blocks, self._other) if flip.thread == thread.index]
        owed = flips[-1].number - progress.taken[self._other] if flips else 0
        if owed <= 0:
            return [], 0
        progress.taken[self._other] += owed
        return [self._wait] * owed, flips[-1].busy

    def release(self, thread: Thread, mode: UnitMode, views: Sequence[View], busy: int = 0) -> list[Instruction]:
        """The set to put after the op, if it updates."""
        if mode not in (UnitMode.UPDATES, UnitMode.AS_NEEDED):
            return []
        progress = self._progress(thread)
        progress.sets[self._pipe] += 1
        number = progress.sets[self._pipe]
        progress.bits.flip(_Flip(_covered(views), self._pipe, self._op.site, thread.index, number, busy))
        return [self._set]

    def _progress(self, thread: Thread) -> _Progress:
        if _Progress not in thread.state:
            run = thread.run
            bits = run.shared[_BitsByCore].setdefault(run.recorder.threads[thread.index].core, _CoreBits())
            thread.state[_Progress] = _Progress(bits)
            run.recorder.threads[thread.index].at_end.append(lambda: _report_left_set(thread, bits))
        progress: _Progress = thread.state[_Progress]
        return progress

    def _hang(self, thread: Thread, bits: _CoreBits, wrong: int) -> Finding:
        site, culprit = self._op.site, next(reversed(bits.last_flips(wrong, self._pipe)), None)
        notes = []
        if culprit is None:
            cause = "no product has set it"
            fix = f"give the last product into those bytes the mode {UnitMode.UPDATES.value}, or disable it here too"
        elif self._pipe == "FIX":
            cause = f"the `fixpipe` on line {culprit.site.line} has cleared it, and no product has set it since"
            fix = f"give every `fixpipe` of one result but the last the mode {UnitMode.WAITS.value}"
        else:
            earlier = "" if culprit.thread == thread.index else " of an earlier block on this core"
            cause = f"the product on line {culprit.site.line}{earlier} has set it, and no `fixpipe` has cleared it"
            fix = (
                f"give every product of one result but the last the mode {UnitMode.WAITS.value}, "
                f"and read the whole result with {UnitMode.UPDATES.value}"
            )
            notes = ["a later `fixpipe` could release it only by reading L0C before this product has written"]
        needed = int(self._pipe == "FIX")
        labels = [Label(site, f"{self._pipe} is stuck waiting for {needed}")]
        labels += [Label(culprit.site, f"leaves it {1 - needed}")] if culprit else []
        message = (
            f"`{self._op.name}` on line {site.line} waits for ever for the unit flag of {_bytes_of(wrong)} "
            f"to be {needed}: {cause}"
        )
        return Finding("deadlock", "error", message, labels, notes, fix, details={"flags": [str(_NEVER)]})


def mode_chooser(op: UnitFlagOp) -> Callable[[Sequence[Any]], UnitMode] | None:
    """From the op's operands to its mode. None if it has none."""
    names, places = op.unit_flag_mode, op.positions("unit_flag_cond")
    if not names:
        return None
    remembered = lru_cache(maxsize=64)(partial(mode_of, names))
    return lambda operands: remembered(tuple([operands[place] for place in places]))


def _covered(views: Sequence[View]) -> int:
    blocks = 0
    for view in views:
        blocks |= blocks_of(*view.footprint())
    return blocks


def _report_left_set(thread: Thread, bits: _CoreBits) -> None:
    for flip in bits.last_flips(bits.ones, "M") if bits.judged else ():
        if flip.thread == thread.index:
            message = (
                f"the kernel ends with the unit flag of {_bytes_of(flip.blocks)} left set, so the next product "
                "that waits for it, in a later block or kernel, hangs"
            )
            labels = [Label(flip.site, "sets it, and no `fixpipe` clears it")]
            fix = f"read all of this result, and give the last `fixpipe` of each part the mode {UnitMode.UPDATES.value}"
            thread.run.observe(Finding("flag", "error", message, labels, fix=fix))
