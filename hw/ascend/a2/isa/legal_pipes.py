"""Which pipes each kind of sync may name on A2/A3.

The target file has the rules, from Ascend C's manual. HIVM's verifier checks none of them, and its back end passes
flags and barriers on as they are written. Only CANN's assembler or a device could show what happens then, so a breach
is a warning.
"""

from itertools import takewhile

from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.a2.isa.debug import Debug
from tiletick.hw.ascend.a2.isa.scalar_access import ScalarAccess
from tiletick.hw.ascend.chip import ALL, VECTOR
from tiletick.hw.ascend.sync_ops import BarrierOp, CrossCoreFlagOp, SyncOp
from tiletick.sim.ir.control import CondBranchOp
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import MachineOp
from tiletick.sim.timeline.findings import Finding, Label

# Against the manual, the compiler orders a cube core's scalar accesses to global memory with these flags.
_EMITTED_ON_CUBE = ({"S", "MTE2"}, {"S", "MTE3"}, {"S", "FIX"})
_UNCONFIRMED = "Ascend C's manual says so; it is not confirmed for HIVM, whose verifier accepts the op"


def judge_flag(op: SyncOp, context: Context, source: str, target: str) -> None:
    core, hardware = context.core, context.hardware
    targets = hardware.flag_targets[core]
    if not {source, target} <= set(hardware.cores[core]) or target in targets.get(source, ()):
        return
    if {source, target} in _EMITTED_ON_CUBE and _has_scalar_global_access(context):
        return
    if target in hardware.flag_targets[VECTOR].get(source, ()) and context.does_both_kinds_of_work():
        return
    if source == target:
        fix = "remove it: S keeps its own order" if source == "S" else f"use `pipe_barrier[<PIPE_{source}>]`"
    else:
        between = [pipe for pipe in targets.get(source, ()) if target in targets.get(pipe, ())]
        fix = f"pass it on through {between[0]}, with two flags" if between else "use `pipe_barrier[<PIPE_ALL>]`"
    fault = f"a {core} core has no flags from {source} to {'itself' if source == target else target}"
    _warn(op, context, fault, fix)


def judge_barrier(op: SyncOp, context: Context, pipe: str) -> None:
    if pipe != ALL and context.hardware.pipe(pipe).no_barrier:
        fix = f"remove it: {pipe} keeps its own order, and a flag or `pipe_barrier[<PIPE_ALL>]` orders it with others"
        _warn(op, context, f"there is no barrier on {pipe}", fix)


def judge_cross_core_set(op: SyncOp, context: Context, pipe: str) -> None:
    if pipe != ALL and not context.hardware.pipe(pipe).no_cross_core_set:
        return
    # The compiler itself sets on S: for a scalar access to global memory on either core, and under `inject_block_all`.
    # Its output is known by the mark of its alignment pass.
    is_compiled = op.storage_aligned
    if pipe == "S" and (is_compiled or _follows_a_full_barrier(op, context) or _has_scalar_global_access(context)):
        return
    fix = "name the pipe whose work the other core needs; for several, put `pipe_barrier[<PIPE_ALL>]` before the set"
    _warn(op, context, f"a cross-core flag cannot be set on {pipe}", fix)


def _follows_a_full_barrier(op: SyncOp, context: Context) -> bool:
    """Whether only cross-core flags and scalar arithmetic lie between a barrier on all pipes and the op."""
    drained = False
    for earlier in takewhile(lambda each: each is not op, context.ops()):
        if isinstance(earlier, BarrierOp):
            drained = earlier.drained == ALL
        elif (
            isinstance(earlier, MachineOp | CondBranchOp)
            and earlier.operands
            and not isinstance(earlier, CrossCoreFlagOp)
        ):
            drained = False
    return drained


def _has_scalar_global_access(context: Context) -> bool:
    ops = (op for op in context.ops() if isinstance(op, ScalarAccess | Debug))
    return any(value.space == GLOBAL for op in ops for value in op.operands)


def _warn(op: SyncOp, context: Context, fault: str, fix: str) -> None:
    if not op.hidden:
        message = f"`{op.name}` on line {op.site.line} is not legal on A2/A3: {fault}"
        labels = [Label(op.site, f"runs on a {context.core} core")]
        details = {"fault": "illegal-pipe"}
        context.run.observe(Finding("flag", "warning", message, labels, [_UNCONFIRMED], fix, details=details))
