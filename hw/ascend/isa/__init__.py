"""The Ascend instruction set, under the names that HIVM gives its ops.

Start at `table`, which leads to the module of each op that moves or computes data. `sync` and `cross_core` have the
rest.
"""

from tiletick.hw.ascend.isa import cross_core, sync
from tiletick.hw.ascend.isa.chip import Context
from tiletick.hw.ascend.isa.table import DATA_OPS
from tiletick.sim.program import Op
from tiletick.sim.source import InputError
from tiletick.sim.thread import Behaviour

OPS = {**DATA_OPS, **sync.OPS, **cross_core.OPS}


class AscendInstructions:
    def __init__(self, context: Context) -> None:
        self._context = context

    def behaviour(self, op: Op) -> Behaviour:
        if op.name not in OPS:
            raise InputError(
                f"the op `{op.name}` is not modelled on Ascend A2/A3; docs/ascend-ops.md lists those that are"
            )
        return OPS[op.name](op, self._context)

    def scalar_cycles(self, op: Op) -> int:
        return self._context.costs.scalar(op)
