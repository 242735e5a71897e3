"""What scalar, address and control ops cost the dispatcher."""

from tiletick.sim.ir import arith, control, views
from tiletick.sim.ir.arithmetic import Bitcast, Constant
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.figures import Figures

# By the figure under `scalar` that prices them. Any other op is one ALU instruction.
_CLASSES: dict[str, tuple[type[Op], ...]] = {
    "multiply": (arith.MulI, arith.MulHiUI, arith.MulHiSI, views.Subview, views.Reinterpret),
    "divide": (
        *(arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI, arith.FloorDivSI, arith.CeilDivSI, arith.CeilDivUI),
        *(arith.Mod, arith.DivF, arith.RemF, arith.Sqrt, arith.Rsqrt),
    ),
    "float": (
        *(arith.AddF, arith.SubF, arith.MulF, arith.Fma, arith.MaximumF, arith.MinimumF, arith.MaxNumF, arith.MinNumF),
        *(arith.SIToFP, arith.UIToFP, arith.FPToSI, arith.FPToUI, arith.ExtF, arith.TruncF),
    ),
    "function": (
        *(arith.Exp, arith.Exp2, arith.Expm1, arith.Log, arith.Log2, arith.Log10, arith.Log1p, arith.Erf, arith.Erfc),
        *(arith.Sin, arith.Cos, arith.Tan, arith.Tanh, arith.Atan, arith.Atan2, arith.PowF, arith.FPowI, arith.IPowI),
    ),
    "loop": (control.ForOp, control.ConditionOp),
    "branch": (control.IfOp, control.CondBranchOp),
}
_FIGURE_OF = {kind: f"scalar.{figure}" for figure, kinds in _CLASSES.items() for kind in kinds}

# These only rename a register or a type, and the back end emits nothing for them.
_FREE = (
    *(Constant, Bitcast, arith.IndexCast, arith.IndexCastUI, arith.ExtSI, arith.ExtUI, arith.TruncI),
    *(views.Allocate, views.Resolve, views.Relayout, views.ByteView),
    *(views.Dim, views.Stride, views.Offset, views.Pointer),
)


def scalar_cycles(figures: Figures, op: Op) -> int:
    if isinstance(op, _FREE):
        return 0
    return round(figures[_FIGURE_OF.get(type(op), "scalar.alu")])
