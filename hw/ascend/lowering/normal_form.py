"""The form of control flow that the passes expect, in tile programs and machine programs alike."""

from collections.abc import Sequence

from tiletick.sim.io.source import Site
from tiletick.sim.ir.control import ConditionOp, RegionOp, WhileOp, YieldOp
from tiletick.sim.ir.inlining import inline_scopes
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op, Region, StandardOp
from tiletick.sim.ir.ssa import clone, fresh
from tiletick.sim.ir.values import Value


def normalised(body: Region, site: Site) -> Block:
    """A copy without scopes, in which every block ends in its terminator, and runs to its end once it is entered.

    The test of a `while` runs once more than its body, so no work that needs sync may stay in it.
    """
    block = inline_scopes(body.entry, site)
    _normalise(block, site)
    after_pass("normalise-control-flow", block)
    return block


def _normalise(block: Block, site: Site) -> None:
    # Counters and the last barrier take their site from the terminator, and belong to the loop or kernel as a whole.
    block.ops[-1].site = site
    original, block.ops = block.ops, []
    for op in original:
        if isinstance(op, RegionOp):
            for inner in op.blocks:
                _normalise(inner, op.site)
            if isinstance(op, WhileOp) and not all(isinstance(inner, StandardOp) for inner in op.test.walk()):
                op = _rotated(op, block.ops)
        block.ops.append(op)


def _rotated(loop: WhileOp, before: list[Op]) -> WhileOp:
    """Moves the test to before the loop, and to the end of its body. The loop carries the condition."""
    condition, *passed = first = _run(loop.test, loop.initial, before)
    test, body = Block(fresh(first, {})), Block(fresh(passed, {}))
    test.ops.append(ConditionOp.build(loop.site, list(test.arguments)))
    carried = _run(loop.body, body.arguments, body.ops)
    body.ops.append(YieldOp.build(loop.site, _run(loop.test, carried, body.ops)))
    return WhileOp.of(loop.site, test, body, [condition, *passed], loop.results, **loop.attributes)


def _run(block: Block, arguments: Sequence[Value], ops: list[Op]) -> list[Value]:
    """Appends a copy of the block's ops, and returns the operands of its terminator."""
    renaming = dict(zip(block.arguments, arguments))
    *copies, terminator = (clone(op, renaming) for op in block.ops)
    ops += copies
    return list(terminator.operands)
