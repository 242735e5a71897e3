"""Which pipes each kind of sync may name on A2/A3.

The tables are those of Ascend C's manual for architecture 2201: the overview of sync within a core, `PipeBarrier` and
`CrossCoreSetFlag`. HIVM's verifier checks none of them, and its back end passes flags and barriers on as they are
written. Only CANN's assembler or a device could show what happens then, so a breach is a warning.
"""

from itertools import takewhile

from tiletick.hw.ascend.a2.isa.chip import CUBE, PIPES, VECTOR, Context
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op
from tiletick.sim.timeline.findings import Finding, Label

FLAG_TARGETS: dict[str, dict[str, tuple[str, ...]]] = {
    VECTOR: {
        "S": ("V", "MTE2", "MTE3"),
        "V": ("S", "MTE2", "MTE3"),
        "MTE2": ("S", "V", "MTE3"),
        "MTE3": ("S", "V", "MTE2"),
    },
    CUBE: {
        "S": (),
        "M": ("MTE1", "MTE2", "FIX"),
        "MTE1": ("M", "MTE2", "MTE3", "FIX"),
        "MTE2": ("M", "MTE1", "MTE3", "FIX"),
        "MTE3": ("MTE1", "MTE2", "FIX"),
        "FIX": ("M", "MTE1", "MTE2", "MTE3"),
    },
}
"""The pipes that can wait for each pipe's flags."""
_NO_BARRIER = ("S",)
_NO_CROSS_CORE_SET = ("S", "ALL")

# Against the manual, the compiler orders a cube core's scalar accesses to global memory with these flags.
_EMITTED_ON_CUBE = ({"S", "MTE2"}, {"S", "MTE3"}, {"S", "FIX"})
_UNCONFIRMED = "Ascend C's manual says so; it is not confirmed for HIVM, whose verifier accepts the op"


def judge_flag(op: Op, context: Context, source: str, target: str) -> None:
    core = context.core
    if not {source, target} <= set(PIPES[core]) or target in FLAG_TARGETS[core][source]:
        return
    if {source, target} in _EMITTED_ON_CUBE and _has_scalar_global_access(context):
        return
    if target in FLAG_TARGETS[VECTOR].get(source, ()) and context.does_both_kinds_of_work():
        return
    if source == target:
        fix = "remove it: S keeps its own order" if source == "S" else f"use `pipe_barrier[<PIPE_{source}>]`"
    else:
        between = [pipe for pipe in FLAG_TARGETS[core][source] if target in FLAG_TARGETS[core][pipe]]
        fix = f"pass it on through {between[0]}, with two flags" if between else "use `pipe_barrier[<PIPE_ALL>]`"
    fault = f"a {core} core has no flags from {source} to {'itself' if source == target else target}"
    _warn(op, context, fault, fix)


def judge_barrier(op: Op, context: Context, pipe: str) -> None:
    if pipe in _NO_BARRIER:
        fix = f"remove it: {pipe} keeps its own order, and a flag or `pipe_barrier[<PIPE_ALL>]` orders it with others"
        _warn(op, context, f"there is no barrier on {pipe}", fix)


def judge_cross_core_set(op: Op, context: Context, pipe: str) -> None:
    if pipe not in _NO_CROSS_CORE_SET:
        return
    # The compiler itself sets on S: for a scalar access to global memory on either core, and under `inject_block_all`.
    # Its output is known by the mark of its alignment pass.
    is_compiled = "storage_aligned" in op.attributes
    if pipe == "S" and (is_compiled or _follows_a_full_barrier(op, context) or _has_scalar_global_access(context)):
        return
    fix = "name the pipe whose work the other core needs; for several, put `pipe_barrier[<PIPE_ALL>]` before the set"
    _warn(op, context, f"a cross-core flag cannot be set on {pipe}", fix)


def _follows_a_full_barrier(op: Op, context: Context) -> bool:
    """Whether only cross-core flags and scalar arithmetic lie between a barrier on all pipes and the op."""
    drained = False
    for earlier in takewhile(lambda each: each is not op, context.ops()):
        if earlier.name == "pipe_barrier":
            drained = earlier.attributes["pipe"].endswith("ALL")
        elif earlier.roles and earlier.name not in ("sync_block_set", "sync_block_wait"):
            drained = False
    return drained


def _has_scalar_global_access(context: Context) -> bool:
    ops = (op for op in context.ops() if op.name in ("scalar_load", "scalar_store", "debug"))
    return any(value.space == GLOBAL for op in ops for value in op.operands)


def _warn(op: Op, context: Context, fault: str, fix: str) -> None:
    if not op.attributes.get("hidden"):
        message = f"`{op.name}` on line {op.site.line} is not legal on A2/A3: {fault}"
        labels = [Label(op.site, f"runs on a {context.core} core")]
        details = {"fault": "illegal-pipe"}
        context.run.observe(Finding("flag", "warning", message, labels, [_UNCONFIRMED], fix, details=details))
