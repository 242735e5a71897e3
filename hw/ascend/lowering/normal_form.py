"""The form of control flow that the passes expect, in tile programs and machine programs alike."""

from collections.abc import Sequence

from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import Renaming, fresh
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import EXITS, declared, is_target_op, legacy_op


def normalised(body: Region, site: Site) -> Block:
    """A copy in the form that the passes expect.

    Scopes are inlined, and their ops take the scope's `core`. Every block ends in its terminator. The first region
    of a `while` only passes on a condition, so a block that is entered always runs to its end.
    """
    return _normal_block(body, {}, site, None)


def _normal_block(region: Region, renaming: Renaming, site: Site, core: str | None) -> Block:
    block = Block(fresh(region.entry.arguments, renaming))
    results = _inline(region, block.arguments, block.ops, renaming, core)
    block.ops.append(legacy_op("yield", site, results))
    return block


def _inline(region: Region, given: Sequence[Value], ops: list[Op], renaming: Renaming, core: str | None) -> list[Value]:
    """Appends the region's ops, and returns the operands of its terminator."""
    renaming.update(zip(region.entry.arguments, given))
    for op in region.entry.ops:
        operands = [renaming.get(value, value) for value in op.operands]
        if op.successors:
            raise InputError("the lowering needs `for`, `while` and `if`, not branches between blocks", op.site)
        if op.name in EXITS:
            return operands
        if op.name == "scope":
            inner = op.attributes.get("core", core)
            renaming.update(zip(op.results, _inline(op.regions[0], operands, ops, renaming, inner)))
        elif op.name == "while" and any(map(is_target_op, op.regions[0].walk())):
            _rotate(op, operands, ops, renaming, core)
        else:
            regions = [Region([_normal_block(r, renaming, op.site, core)]) for r in op.regions if r.blocks]
            if op.name == "while":
                regions[0].entry.ops[-1].become(declared("condition"))
            attributes = {"core": core, **op.attributes} if core else op.attributes
            ops.append(
                legacy_op(op.name, op.site, operands, fresh(op.results, renaming), attributes, op.roles, regions)
            )
    return []


def _rotate(op: Op, initial: Sequence[Value], ops: list[Op], renaming: Renaming, core: str | None) -> None:
    """The test runs once before the loop, and again at the end of its body."""
    test, work = op.regions
    first = _inline(test, initial, ops, renaming, core)
    head, body = Block(fresh(first, {})), Block(fresh(first[1:], {}))
    head.ops.append(legacy_op("condition", op.site, list(head.arguments)))
    carried = _inline(work, body.arguments, body.ops, renaming, core)
    again = _inline(test, carried, body.ops, renaming, core)
    body.ops.append(legacy_op("yield", op.site, again))
    ops.append(
        legacy_op(
            "while", op.site, first, fresh(op.results, renaming), op.attributes, (), [Region([head]), Region([body])]
        )
    )
