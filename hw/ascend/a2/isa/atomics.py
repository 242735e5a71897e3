"""Stores to global memory that combine with what is there, by their own attribute or after `set_atomic`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.costs import ISSUE_ONLY
from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.ops import AscendOp, Transfer
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Region, Touch
from tiletick.sim.machine.instruction import Instruction
from tiletick.sim.timeline.findings import Finding, Label

_COMBINE: dict[str, Callable[[Array, Array], Any]] = {"add": np.add, "max": np.maximum, "min": np.minimum}


class AtomicMode:
    """What `set_atomic` last chose in a thread."""

    kind: str | None = None


def atomic_kind(keyword: str | None) -> str | None:
    kind = (keyword or "none").lower()
    if kind == "none":
        return None
    if kind not in _COMBINE:
        raise InputError(f"the hardware has atomic add, max and min; the compiler must first put `{kind}` under a lock")
    return kind


def misaligned_source(op: AscendOp, source: View, *, has_own_kind: bool) -> Finding | None:
    """Rows that start inside a UB block need the scalar unit, which has no atomics."""
    steps = zip(source.shape, source.strides, source.layout.byte_strides)
    if not source.layout.size:
        return None
    if source.address % BLOCK:
        fault = f"starts at byte {source.address % BLOCK} of a {BLOCK}-byte block"
    elif source.layout.contiguous and not op.storage_aligned:
        return None  # the compiler has yet to merge its axes
    elif pitch := next((size for count, stride, size in steps if count > 1 and stride != 1 and size % BLOCK), 0):
        fault = f"has rows or elements {pitch} bytes apart, which is not a multiple of {BLOCK}"
    else:
        return None
    name = source.allocation.name
    outcome = "is dropped" if has_own_kind else "overwrites some elements instead of updating them"
    return Finding(
        "alignment",
        "error",
        f"the atomic `{op.name}` on line {op.site.line} {outcome}: its source in {name} {fault}",
        [Label(op.site, "stores nothing" if has_own_kind else "is not atomic")],
        ["the vendor's library moves such a view with the scalar unit, which cannot update global memory atomically"],
        f"start each row of the source on a multiple of {BLOCK} bytes; in Triton, instead of masking off the first "
        "lanes, give them a value that changes nothing (0 for an add)",
        details={"fault": "misaligned atomic", "buffer": name, "address": source.address, "alignment": BLOCK},
    )


def combined(effect: Effect, kind: str) -> Effect:
    """The same effect, but merged into its output."""
    target, combine = effect.outputs[0], _COMBINE[kind]

    def compute(old: Array, *inputs: Any) -> Any:
        return combine(old, np.asarray(effect.compute(*inputs)).astype(old.dtype, copy=False))

    def spread(origins: Sequence[Array], values: Sequence[Any]) -> Any:
        return np.maximum(origins[0], effect.spread(origins[1:], values[1:]))

    return Effect([target, *effect.inputs], [target], compute, spread)


def _combines(keyword: str | None) -> bool:
    return (keyword or "none").lower() != "none"


class CombiningTransfer(Transfer, A2Op):
    """A transfer that can be atomic, if it writes global memory."""

    has_exact_touches = True

    atomic_kind = Attribute[str | None](None)
    after_set_atomic = Attribute(False)
    """It is certain to run under a mode that `set_atomic` has chosen. `mark_atomic_stores` says so."""

    def touches(self) -> Sequence[Touch]:
        is_atomic = self.dst.space == GLOBAL and (self.after_set_atomic or _combines(self.atomic_kind))
        return [
            touch._replace(mode=Mode.ATOMIC) if is_atomic and touch.mode is Mode.WRITE else touch
            for touch in super().touches()
        ]


class SetAtomic(A2Op, name="set_atomic"):
    kind = Attribute[str | None](None)

    def handler(self, context: Context) -> Handler:
        kind, instruction = atomic_kind(self.kind), Instruction(self.name, self.site, "S", ISSUE_ONLY)

        def run(thread: Thread) -> None:
            thread.state[AtomicMode].kind = kind
            thread.batch.append(instruction)

        return Handler(run)


def mark_atomic_stores(region: Region) -> bool:
    """Follows the mode of `set_atomic` within each block. Returns whether the region has such an op.

    A store whose mode was set in another block counts as plain, which can only add to the suspected races.
    """
    found = False
    for block in region.blocks:
        is_on = False
        for op in block.ops:
            if isinstance(op, SetAtomic):
                is_on, found = _combines(op.kind), True
            elif is_on and isinstance(op, CombiningTransfer) and op.dst.space == GLOBAL:
                op.after_set_atomic = True
            for inner in op.regions:
                if mark_atomic_stores(inner):
                    is_on, found = False, True
    return found
