"""Inlines scopes, for the lowerings that need only `for`, `while` and `if`."""

from collections.abc import Sequence

from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.control import ExitOp, ScopeOp, YieldOp, yielded
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import Renaming, blocks_of, fresh
from tiletick.sim.ir.values import Value


def inline_scopes(body: Block, site: Site) -> Block:
    """A copy, with ops and values of its own, in which each scope is replaced by its ops. They take the scope's `core`.

    Every block of the copy ends in a terminator. One that was left out is added at the site of the op that holds the
    block, or at `site` in the body itself. Branches between blocks are refused.
    """
    return _copy(body, {}, site, None)


def _copy(block: Block, renaming: Renaming, site: Site, core: str | None) -> Block:
    copy = Block(fresh(block.arguments, renaming))
    _append_ops(block, copy.ops, renaming, core)
    last = block.terminator or YieldOp(site)
    copy.ops.append(type(last)(last.site, _renamed(last.operands, renaming), (), last.attributes, last.roles))
    return copy


def _append_ops(block: Block, ops: list[Op], renaming: Renaming, core: str | None) -> None:
    """Copies all but the terminator."""
    for op in block.ops:
        if op.successors:
            raise InputError("the lowering needs `for`, `while` and `if`, not branches between blocks", op.site)
        operands = _renamed(op.operands, renaming)
        if isinstance(op, ScopeOp):
            renaming.update(zip(op.body.arguments, operands))
            _append_ops(op.body, ops, renaming, op.core or core)
            renaming.update(zip(op.results, _renamed(yielded(op.body), renaming)))
        elif not isinstance(op, ExitOp):
            regions = [Region([_copy(inner, renaming, op.site, core)]) for inner in blocks_of(op)] if op.regions else ()
            copy = type(op)(op.site, operands, fresh(op.results, renaming), op.attributes, op.roles, regions)
            if core and not op.core:
                copy.core = core
            ops.append(copy)


def _renamed(values: Sequence[Value], renaming: Renaming) -> list[Value]:
    return [renaming.get(value, value) for value in values]
