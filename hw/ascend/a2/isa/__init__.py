"""The Ascend instruction set, under the names that HIVM gives its ops.

Start at `table`, which leads to the module of each op that moves or computes data. `sync` and `cross_core` have the
rest.
"""

from tiletick.hw.ascend.a2.isa import cross_core, sync
from tiletick.hw.ascend.a2.isa.chip import Context
from tiletick.hw.ascend.a2.isa.table import DATA_OPS
from tiletick.sim.engine.thread import Handler
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Op

OPS = {**DATA_OPS, **sync.OPS, **cross_core.OPS}


class AscendInstructions:
    def __init__(self, context: Context) -> None:
        self._context = context

    def behaviour(self, op: Op) -> Handler:
        if op.name not in OPS:
            raise InputError(
                f"the op `{op.name}` is not modelled on Ascend A2/A3; docs/ascend-ops.md lists those that are"
            )
        return OPS[op.name](op, self._context)

    def scalar_cycles(self, op: Op) -> int:
        return self._context.costs.scalar(op)
