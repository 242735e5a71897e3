"""Vector ops that HIVM lacks, for what the vendor's compiler spells out as many ops or as a scalar loop.

vroutine(*src, dst) {function, predicate?}      any op of `sim.ir.arith`, lane by lane
vhistogram(src, mask?, dst)                     how often each index of `dst` occurs
"""

from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.isa.chip import Context, Implementation
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.hw.ascend.a2.isa.vector import vector_op
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.engine.thread import Handler
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import legacy_op
from tiletick.sim.memory.spreads import everywhere, lanewise, selected


def _routine(op: Op, context: Context) -> Handler:
    from tiletick.sim.legacy import tile_function

    name = op.attributes["function"]
    sources, results = ([Value(value.dtype) for value in op.group(role)] for role in ("src", "dst"))
    function = tile_function(legacy_op(name, op.site, sources, results, op.attributes))
    spread = selected if name == "select" else lanewise
    return vector_op(lambda operands: Effect(operands.all("src"), operands.all("dst"), function, spread))(op, context)


def _histogram(operands: Operands) -> Effect:
    bins = operands.view("dst").layout.size

    def count(x: Array, mask: Any = True) -> Array:
        return np.bincount(x[(x >= 0) & (x < bins) & mask].astype(np.int64), minlength=bins)

    return Effect(operands.all("src"), operands.all("dst"), count, everywhere)


OPS: dict[str, Implementation] = {"vroutine": _routine, "vhistogram": vector_op(_histogram)}
