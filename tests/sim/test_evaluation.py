"""The evaluator of many lanes, against the ops' own functions and against plain Python."""

import numpy as np
import pytest

from tiletick.sim.dtypes import DTYPES, I64
from tiletick.sim.evaluation.evaluator import Evaluator, LaneValues
from tiletick.sim.evaluation.functions import lane_function
from tiletick.sim.evaluation.views import VIEW_FUNCTIONS, views_of
from tiletick.sim.io.source import Site
from tiletick.sim.ir import arith, views
from tiletick.sim.ir.arithmetic import CmpI, Constant
from tiletick.sim.ir.control import ConditionOp, ForOp, IfOp, WhileOp, YieldOp
from tiletick.sim.ir.layout import Allocation, View, layout
from tiletick.sim.ir.positions import BlockIndex
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.ir.values import BufferType, Value

SITE, F32, LANES = Site("test"), DTYPES["f32"], 6
SOURCE = View(Allocation("x", "UB", "UB", 64, 4096, SITE), 64, 5, layout(F32, (4, 1, 6), (40, 7, 2)))

VIEW_CASES = {  # how many integers it takes, and its attributes
    views.Allocate: (5, {"strided": True}),
    views.Reinterpret: (5, {}),
    views.Subview: (9, {"dropped": (1,)}),
    views.ByteView: (3, {}),
    views.Collapse: (0, {"groups": [[0, 1], [2]]}),
    views.Expand: (4, {"groups": [[0, 1], [2], [3]]}),
    views.Permute: (0, {"permutation": (2, 0, 1)}),
    views.Retype: (0, {}),
}


def test_every_op_that_makes_a_view_from_numbers_has_a_case():
    declared = {kind for kind in vars(views).values() if isinstance(kind, type) and issubclass(kind, views.ViewOp)}
    assert {kind for kind in declared if kind.name} - VIEW_FUNCTIONS.keys() == {views.Pointer}
    assert declared & VIEW_FUNCTIONS.keys() - VIEW_CASES.keys() == {views.Dim, views.Stride, views.Offset}


@pytest.mark.parametrize("kind", VIEW_CASES, ids=lambda kind: kind.name)
def test_each_lane_gets_the_view_that_the_declaration_gives(kind):
    count, attributes = VIEW_CASES[kind]
    buffer, sources = BufferType(F32, (), "UB"), [] if kind is views.Allocate else [SOURCE]
    operands = [*(Value(buffer) for _ in sources), *(Value(I64) for _ in range(count))]
    op = kind.build(SITE, operands, [Value(buffer)], **attributes)
    numbers = np.random.default_rng(0).integers(1, 9, (count, LANES))
    made = lane_function(op)(*map(views_of, sources), *numbers)
    for lane in range(LANES):
        one = op.scalar_function()(*sources, *numbers[:, lane].tolist())
        found = made.start, made.size, made.base, made.offset, *made.shape, *made.strides
        expected = one.allocation.address, one.allocation.size, one.base, one.offset, *one.shape, *one.strides
        assert tuple(np.broadcast_to(each, LANES)[lane] for each in found) == expected


class InTurn(Evaluator):
    def loop(self, op, lanes, active):
        return self.in_turn(op, lanes, active, lambda *_: True)


def test_lanes_that_leave_loops_and_take_branches_at_different_times():
    """Each block counts the steps of its Collatz sequence, and then adds up the numbers below that count."""
    values = []

    def new(dtype=I64):
        values.append(Value(dtype))
        return values[-1]

    def emit(block, kind, *operands, dtype=I64, **attributes):
        block.ops.append(kind.build(SITE, operands, [new(dtype)], **attributes))
        return values[-1]

    def differs(block, a, b):
        return emit(block, CmpI, a, b, dtype=DTYPES["i1"], predicate="ne")

    top, test, body, odd, even = Block(), Block([new(), new()]), Block([new(), new()]), Block(), Block()
    zero, one, two, three = (emit(top, Constant, value=number) for number in range(4))
    start = emit(top, arith.AddI, emit(top, BlockIndex), one)
    test.ops.append(ConditionOp.build(SITE, [differs(test, test.arguments[0], one), *test.arguments]))
    number, steps = body.arguments
    odd.ops.append(YieldOp(SITE, [emit(odd, arith.AddI, emit(odd, arith.MulI, number, three), one)]))
    even.ops.append(YieldOp(SITE, [emit(even, arith.DivSI, number, two)]))
    is_odd, following, count = differs(body, emit(body, arith.RemSI, number, two), zero), new(), new()
    body.ops.append(IfOp.of(SITE, is_odd, odd, even, [following]))
    body.ops.append(YieldOp(SITE, [following, emit(body, arith.AddI, steps, one)]))
    top.ops.append(WhileOp.of(SITE, test, body, [start, zero], [new(), count]))
    adding, total = ForOp.new_body(new(), [new()]), new()
    adding.ops.append(YieldOp(SITE, [emit(adding, arith.AddI, *adding.arguments)]))
    top.ops.append(ForOp.of(SITE, [zero, count, one], adding, [zero], [total]))

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    lanes, program = LaneValues(), Region([top])
    lanes.start(program, [], [30], np.arange(30))
    InTurn(set(values)).run(program, lanes, np.ones(30, bool))
    assert lanes[total].tolist() == [sum(range(collatz(n))) for n in range(1, 31)]
