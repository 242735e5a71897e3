"""What scalar, address and control ops cost the dispatcher."""

from tiletick.sim.ir.program import Op
from tiletick.sim.machine.figures import Figures

# By the figure under `scalar` that prices them. Any other op is one ALU instruction.
CLASSES = {
    "multiply": "muli mulhui mulhsi subview reinterpret",
    "divide": "divsi divui remsi remui floordivsi ceildivsi ceildivui mod divf remf sqrt rsqrt",
    "float": "addf subf mulf fma maximumf minimumf maxnumf minnumf sitofp uitofp fptosi fptoui extf truncf",
    "function": "exp exp2 expm1 log log2 log10 log1p sin cos tan tanh atan atan2 erf erfc powf fpowi ipowi",
    "loop": "for condition",
    "branch": "if cond_branch",
}
FIGURE_OF = {name: f"scalar.{figure}" for figure, names in CLASSES.items() for name in names.split()}

# These only rename a register or a type, and the back end emits nothing for them.
FREE = {
    *("constant", "index_cast", "index_castui", "extsi", "extui", "trunci", "bitcast", "allocate", "resolve"),
    *("collapse", "expand", "permute", "retype", "byte_view", "dim", "stride", "offset", "pointer"),
}


def scalar_cycles(figures: Figures, op: Op) -> int:
    if op.name in FREE:
        return 0
    return round(figures[FIGURE_OF.get(op.name, "scalar.alu")])
