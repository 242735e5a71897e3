"""Vector ops that HIVM lacks, for what the vendor's compiler spells out as many ops or as a scalar loop."""

from typing import Any

import numpy as np

from tiletick.hw.ascend.a2.costs.elementwise import repeats
from tiletick.hw.ascend.a2.costs.routines import lane_function
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.hw.ascend.a2.isa.vector import ManyToManyOp
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.ir.arithmetic import ArithOp, Select
from tiletick.sim.ir.fields import Attribute
from tiletick.sim.ir.values import Value
from tiletick.sim.memory.spreads import everywhere, lanewise, selected


class VRoutine(ManyToManyOp, name="vroutine"):
    """Any op of `sim.ir.arith`, lane by lane."""

    function = Attribute[type[ArithOp]]()
    predicate = Attribute("")
    """For a comparison."""

    def effect(self, operands: Operands) -> Effect:
        sources, results = ([Value(value.dtype) for value in group] for group in (self.src, self.dst))
        on_arrays = self.function.build(self.site, sources, results, predicate=self.predicate).array_function()
        spread = selected if self.function is Select else lanewise
        return Effect(operands.all("src"), operands.all("dst"), on_arrays, spread)

    def template(self, routine: Routine, call: Call) -> None:
        lane_function(routine, call, self.function, self.predicate)


class VHistogram(ManyToManyOp, name="vhistogram"):
    """How often each index of the result occurs in the first source. A second one is a mask."""

    def effect(self, operands: Operands) -> Effect:
        bins = operands.view("dst").layout.size

        def count(x: Array, mask: Any = True) -> Array:
            return np.bincount(x[(x >= 0) & (x < bins) & mask].astype(np.int64), minlength=bins)

        return Effect(operands.all("src"), operands.all("dst"), count, everywhere)

    def template(self, routine: Routine, call: Call) -> None:
        routine.issue("vdup", call.target.bits, repeats(call.target))
        routine.scalar_loop(call.source.size, 1 + len(call.tiles))
