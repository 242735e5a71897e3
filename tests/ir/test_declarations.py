"""Operands by role, typed loops, the verifier and the printer."""

import random

import numpy as np
import pytest

from tiletick.sim.dtypes import DTYPES, F32, I1, I32
from tiletick.sim.io.source import Site
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import Cast, Compare, converter
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import ForOp, IfOp, YieldOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.printer import print_region
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.ir.values import BufferType, TileType, Value
from tiletick.sim.ir.verifier import InvalidProgram, verify
from tiletick.sim.ir.views import Subview
from tiletick.sim.tile.memory_ops import Load, Store
from tiletick.sim.tile.value_ops import Dot, Reduce

HERE = Site("k.py", 7)
TILE = TileType(F32, (8,))


def summing_loop():
    """total = 0; for i in range(0, n): total += i"""
    n, code = Value(I32, "n"), OpBuilder(HERE)
    zero, one = code.constant(0, I32), code.constant(1, I32)
    body = ForOp.new_body(Value(I32, "i"), [Value(I32, "total")])
    inner = OpBuilder(HERE, body.ops)
    inner.create(YieldOp, [inner.emit(arith.AddI, body.arguments[::-1], I32)])
    code.ops.append(ForOp.of(HERE, [zero, n, one], body, [zero], [Value(I32, "total")]))
    return Region([Block([n], code.ops)]), code.ops[-1]


def test_operands_are_found_by_role_whichever_are_left_out():
    pointer, mask = Value(BufferType(F32, (), "GM")), Value(I1)
    load = Load.build(HERE, {"mask": mask, "offsets": None, "pointer": pointer}, [Value(F32)])
    assert (load.pointer, load.offsets, load.mask, load.other) == (pointer, None, mask, None)
    assert Load.mask.among(load, ["the pointer", "the mask"]) == "the mask"
    load.offsets = offsets = Value(I32)
    assert load.operands == [pointer, offsets, mask]
    assert [touch[:2] for touch in load.touches()] == [(pointer, Mode.READ)]


def test_operands_without_roles_fill_the_optional_and_share_the_variadic():
    values = [Value(I32) for _ in range(7)]
    assert [Dot(HERE, values[:count]).accumulator for count in (2, 3)] == [None, values[2]]
    subview = Subview(HERE, values)
    assert (subview.offsets, subview.sizes, subview.steps) == (values[1:3], values[3:5], values[5:])


def test_setting_an_attribute_leaves_a_copy_alone():
    load = Load.build(HERE, volatile=False)
    copy = Load(HERE, attributes=load.attributes)
    copy.volatile = True
    assert (load.volatile, copy.volatile, load.is_async) == (False, True, False)


def test_a_loop_keeps_its_parts_in_step():
    program, loop = summing_loop()
    (carried,) = loop.carried
    assert loop.index in reachable([carried.result], DefUse(program).sources)
    assert loop.upper not in reachable([carried.result], DefUse(program).sources)
    assert loop.upper in reachable([carried.result], DefUse(program).sources_and_controls)
    loop.carried = []
    assert (loop.initial, list(loop.arguments), loop.results) == ([], [], [])
    assert not loop.body.terminator.passed


def _use_before_definition(program, loop):
    program.entry.ops.reverse()


def _use_outside_the_loop(program, loop):
    program.entry.ops.append(arith.AbsI(HERE, [loop.index], [Value(I32)]))


def _added(op):
    return lambda program, loop: program.entry.ops.append(op(program.entry.arguments[0]))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (_use_before_definition, "is not defined before it"),
        (_use_outside_the_loop, "its operand i is not defined"),
        (lambda program, loop: loop.body.ops.pop(), "0 values are passed where 1 are expected"),
        (lambda program, loop: loop.body.ops.insert(0, YieldOp(HERE)), "last op"),
        (lambda program, loop: program.entry.ops.append(program.entry.ops[0]), "defined twice"),
        (_added(lambda n: arith.AddI(HERE, [n], [Value(I32)])), "0 operands as `rhs`"),
        (_added(lambda n: arith.AbsI(HERE, [n, n], [Value(I32)])), "do not fit the roles source"),
        (_added(lambda n: Reduce.build(HERE, [n], [Value(I32)], axis=0)), "lacks the attribute `kind`"),
        (_added(lambda n: Dot.build(HERE, [n, n], [Value(I32)], precison="tf32")), "no attribute `precison`"),
        (_added(lambda n: Store.build(HERE, {"pointer": n, "value": n, "src": n})), "no operand `src`"),
        (_added(lambda n: IfOp.of(HERE, n, Block(), results=[Value(I32)])), "0 values are passed"),
    ],
)
def test_the_verifier_names_the_pass_and_the_fault(spoil, words):
    program, loop = summing_loop()
    verify("building", program)
    spoil(program, loop)
    with pytest.raises(InvalidProgram, match=f"after spoiling.*k.py:7.*{words}"):
        verify("spoiling", program)


def test_the_printer_shows_roles_types_and_lines():
    assert print_region(summing_loop()[0]).replace("  // k.py:7", "").split("\n") == [
        "^block(%n: i32):",
        "  %.0 = constant(value=0) : i32",
        "  %.1 = constant(value=1) : i32",
        "  %total = for(lower: %.0, upper: %n, step: %.1, initial: %.0) : i32 {",
        "  ^block.1(%i: i32, %total.1: i32):",
        "    %.2 = addi(%total.1, %i) : i32",
        "    yield(passed: %.2)",
        "  }",
    ]


@pytest.mark.parametrize("kind", [kind for kind in arith.OPS.values() if kind.on_arrays], ids=lambda kind: kind.name)
def test_an_op_gives_the_same_on_scalars_and_on_arrays(kind):
    generator = random.Random(kind.name)
    source = F32 if kind.reading is arith.FLOAT else generator.choice([DTYPES["i8"], I32, DTYPES["u16"]])
    result = I1 if kind in (arith.IsNaN, arith.IsInf, arith.IsFinite) or issubclass(kind, Compare) else source
    if issubclass(kind, Cast):
        result = F32 if kind.name.endswith("f") or kind.name.endswith("fp") else I32
    draw = (lambda: generator.uniform(0, 4)) if source is F32 else lambda: generator.randint(-9, 40) or 1
    lanes = [[converter(source)(draw()) for _ in range(32)] for _ in kind.declared_operands]
    op = kind(HERE, [Value(TileType(source, (32,))) for _ in lanes], [Value(TileType(result, (32,)))])
    with np.errstate(all="ignore"):
        by_array = op.array_function()(*(np.array(each, source.numpy) for each in lanes))
        by_lane = list(map(op.scalar_function(), *lanes))
    np.testing.assert_allclose(by_array, by_lane, rtol=1e-6 if result is F32 else 0)
