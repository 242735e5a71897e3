"""Stores to global memory that combine with what is there, by their own attribute or after `set_atomic`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa.chip import Context, Implementation
from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Instruction
from tiletick.sim.timeline.findings import Finding, Label

MODE = "atomic mode"
"""The key, in a thread's state, of what `set_atomic` last chose."""

_COMBINE: dict[str, Callable[[Array, Array], Any]] = {"add": np.add, "max": np.maximum, "min": np.minimum}


def atomic_kind(keyword: str | None) -> str | None:
    kind = (keyword or "none").lower()
    if kind == "none":
        return None
    if kind not in _COMBINE:
        raise InputError(f"the hardware has atomic add, max and min; the compiler must first put `{kind}` under a lock")
    return kind


def misaligned_source(op: Op, source: View, *, has_own_kind: bool) -> Finding | None:
    """Rows that start inside a UB block need the scalar unit, which has no atomics."""
    steps = zip(source.shape, source.strides, source.layout.byte_strides)
    if not source.layout.size:
        return None
    if source.address % BLOCK:
        fault = f"starts at byte {source.address % BLOCK} of a {BLOCK}-byte block"
    elif source.layout.contiguous and "storage_aligned" not in op.attributes:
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


def _set_atomic(op: Op, context: Context) -> Handler:
    kind = atomic_kind(op.attributes.get("kind"))
    instruction = Instruction(op.name, op.site, "S", context.costs.sync("control"))

    def run(thread: Thread) -> None:
        thread.state[MODE] = kind
        thread.batch.append(instruction)

    return Handler(run)


OPS: dict[str, Implementation] = {"set_atomic": _set_atomic}
