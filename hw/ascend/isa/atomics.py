"""Stores to global memory that combine with what is there, by their own attribute or after `set_atomic`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiletick.hw.ascend.isa.chip import Context, Implementation
from tiletick.sim.dtypes import Array
from tiletick.sim.effects import Effect
from tiletick.sim.instruction import Instruction
from tiletick.sim.program import Op
from tiletick.sim.source import InputError
from tiletick.sim.thread import Behaviour, Thread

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


def combined(effect: Effect, kind: str) -> Effect:
    """The same effect, but merged into its output."""
    target, combine = effect.outputs[0], _COMBINE[kind]

    def compute(old: Array, *inputs: Any) -> Any:
        return combine(old, np.asarray(effect.compute(*inputs)).astype(old.dtype, copy=False))

    def spread(origins: Sequence[Array], values: Sequence[Any]) -> Any:
        return np.maximum(origins[0], effect.spread(origins[1:], values[1:]))

    return Effect([target, *effect.inputs], [target], compute, spread)


def _set_atomic(op: Op, context: Context) -> Behaviour:
    kind = atomic_kind(op.attributes.get("kind"))
    instruction = Instruction(op.name, op.site, "S", context.costs.sync("control"))

    def run(thread: Thread) -> None:
        thread.state[MODE] = kind
        thread.batch.append(instruction)

    return Behaviour(run)


OPS: dict[str, Implementation] = {"set_atomic": _set_atomic}
