"""The instruction set of A2 and A3, under the names that HIVM gives its ops.

Each op is one class, with its operands, attributes, pipe, cost and values. Start at `base`, then `vector` or `dma`.
"""

from tiletick.hw.ascend import ops
from tiletick.hw.ascend.a2.isa import (  # noqa: F401  (importing a module declares its ops)
    atomics,
    control_register,
    convolution,
    cross_core,
    custom,
    debug,
    dma,
    elementwise,
    fixpipe,
    fractal,
    indexed,
    locks,
    matmul,
    mmad,
    rearrange,
    reductions,
    routines,
    scalar_access,
    sync,
)
from tiletick.hw.ascend.a2.isa.base import OPS, A2Op, Context
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import MachineOp, Op, Region
from tiletick.sim.machine.hardware import Hardware

_ONLY_950 = "exists only on the 950, which is not modelled"
_NOT_LOWERED = "is lowered to other ops before synchronisation is inserted; use a later dump"

REFUSED = {
    **dict.fromkeys(("gather_load", "scatter_store", "indirect_store"), _ONLY_950),
    **dict.fromkeys(("atomic_cas", "atomic_xchg", "atomic_rmw", "Conv3dL1"), _NOT_LOWERED),
    "mix_group_matmul": "has no published definition: neither the dialect nor its library says what it computes",
    "load_scalar": "takes an LLVM pointer, so this IR is already past HIVM; use an earlier dump",
}
"""HIVM's ops that have no declaration, and why."""


def bind(body: Region, hardware: Hardware, *more: type[MachineOp]) -> None:
    """Makes a stream's ops those of this instruction set, or of `more`, in place. Doing it again changes nothing."""
    ops.bind(body, {**OPS, **{kind.name: kind for kind in more}}, _refusal)
    atomics.mark_atomic_stores(body)
    scalar_access.mark_cache_lines(body, hardware)


def _refusal(op: Op) -> str:
    if reason := REFUSED.get(op.name):
        return f"`hivm.hir.{op.name}` {reason}"
    hint = nearest(f"hivm.hir.{op.name}", [f"hivm.hir.{name}" for name in OPS])
    return f"the operation hivm.hir.{op.name} is not known, or not modelled{hint}; docs/ascend-ops.md lists Ascend's"


class AscendInstructions:
    def __init__(self, context: Context) -> None:
        self._context = context

    def behaviour(self, op: Op) -> Handler:
        if not isinstance(op, A2Op):
            raise InputError(_refusal(op))
        return op.handler(self._context)

    def scalar_cycles(self, op: Op) -> int:
        return self._context.costs.scalar(op)
