"""What `sim.sampling.long_loop` must know of Ascend's sync, so that a gap in a loop does not upset the flags."""

from collections import Counter
from collections.abc import Sequence

from tiletick.hw.ascend.a2.isa.sync import SetFlag
from tiletick.hw.ascend.ops import UnitFlagOp
from tiletick.hw.ascend.sync_ops import BarrierOp, FlagOp
from tiletick.sim.ir.control import IfOp
from tiletick.sim.ir.program import MachineOp, Op, Region
from tiletick.sim.ir.values import Value


def sync_choices(op: Op) -> Sequence[Value]:
    """The operands that pick a flag, the mode of a unit flag, or a branch that changes which flags are up."""
    if isinstance(op, IfOp):
        return () if all(map(_keeps_flags, op.regions)) else [op.condition]
    if isinstance(op, UnitFlagOp):
        return op.unit_flag_cond
    return op.operands if _has_no_buffer(op) else ()


def _has_no_buffer(op: Op) -> bool:
    return isinstance(op, MachineOp) and not any(value.space for value in op.operands)


def _keeps_flags(region: Region) -> bool:
    """Whether a branch waits for every flag that it sets, so that later iterations do not depend on its being taken."""
    balance: Counter[tuple[str, str, int | None]] = Counter()
    for op in (op for block in region.blocks for op in block.ops):
        if isinstance(op, FlagOp):
            balance[op.source, op.target, op.static_id] += 1 if isinstance(op, SetFlag) else -1
        elif _has_no_buffer(op) and not isinstance(op, BarrierOp):
            return False
    return not any(balance.values())
