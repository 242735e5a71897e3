"""Every op that moves or computes data, by its name in the HIVM dialect."""

from tiletick.hw.ascend.a2.isa import (
    atomics,
    control_register,
    convolution,
    custom,
    debug,
    dma,
    elementwise,
    fixpipe,
    fractal,
    indexed,
    libdevice,
    matmul,
    mmad,
    rearrange,
    reductions,
    routines,
    scalar_access,
)
from tiletick.hw.ascend.a2.isa.chip import Context, Implementation
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Op

_ONLY_950 = "exists only on the 950, which is not modelled"
_NOT_LOWERED = "is lowered to other ops before synchronisation is inserted; use a later dump"

REFUSED = {
    "gather_load": _ONLY_950,
    "scatter_store": _ONLY_950,
    "indirect_store": _ONLY_950,
    "atomic_cas": _NOT_LOWERED,
    "atomic_xchg": _NOT_LOWERED,
    "atomic_rmw": _NOT_LOWERED,
    "Conv3dL1": _NOT_LOWERED,
    "mix_group_matmul": "has no published definition: neither the dialect nor its library says what it computes",
    "load_scalar": "takes an LLVM pointer, so this IR is already past HIVM; use an earlier dump",
}


def _refuse(op: Op, context: Context) -> Handler:
    raise InputError(f"`hivm.hir.{op.name}` {REFUSED[op.name]}")


def _unmodelled(op: Op, context: Context) -> Handler:
    """Stands for something in the input that the frontend could not express."""
    context.run.unmodelled(op.attributes["what"], op.site)
    return Handler(lambda thread: None)


_MODULES = (
    *(dma, fractal, fixpipe, atomics, scalar_access, control_register),
    *(elementwise, reductions, rearrange),
    *(mmad, matmul, convolution),
    *(debug, custom, libdevice),  # libdevice takes over `custom`, and hands back the ops that are not its own
    *(routines, indexed),
)

DATA_OPS: dict[str, Implementation] = {name: how for module in _MODULES for name, how in module.OPS.items()}
DATA_OPS.update(dict.fromkeys(REFUSED, _refuse), unmodelled=_unmodelled)
