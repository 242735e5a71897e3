"""Cuts a block access into boxes whose addresses are plain strides, one transfer each."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tiletick.sim.dtypes import I1, I64
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.control import ConditionOp, IfOp, WhileOp, YieldOp
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.addresses import BlockAccess, Step


class Piece(NamedTuple):
    offset: Index
    """Of its first lane, from the pointer."""
    origin: Sequence[Index]
    """Its first lane, within the tile."""
    sizes: Sequence[Index]


def load_pieces(
    code: OpBuilder, access: BlockAccess, fill: Callable[[], None], transfer: Callable[[Piece], None]
) -> None:
    """A tile that the bounds cut short is filled first. Whole ones take a branch without the sync that this needs."""
    partial = access.is_partial(code)
    whole = replace(access, lower=(0,) * len(access.shape), upper=access.shape)

    def load(is_partial: bool) -> None:
        if is_partial:
            fill()
        for_each_piece(code, access if is_partial else whole, transfer)

    if isinstance(partial, int):
        return load(bool(partial))
    with code.region() as cut_short:
        load(is_partial=True)
    with code.region() as complete:
        load(is_partial=False)
    code.ops.append(IfOp.of(code.site, partial, cut_short.entry, complete.entry))
    return None


def for_each_piece(code: OpBuilder, access: BlockAccess, transfer: Callable[[Piece], None]) -> None:
    """Later pieces are further on in the tile, so the padding that one writes after its rows spoils no other."""

    def along(piece: Piece) -> None:
        axis = len(piece.origin)
        if axis == len(access.shape):
            return transfer(piece)
        steps, end = [step for step in access.steps if step.axis == axis], access.upper[axis]

        def run_from(start: Index) -> Index:
            offset, stop = code.weighted(piece.offset, [start], [access.strides[axis]]), end
            for step in steps:
                quotient, length = _run(code, step, start)
                offset = code.weighted(offset, [quotient], [step.jump])
                stop = code.least(stop, code.add(start, length))
            along(Piece(offset, [*piece.origin, start], [*piece.sizes, code.subtract(stop, start)]))
            return stop

        # Most tiles are one piece. It stands outside the loop, so that it pays for no sync between pieces.
        stop = run_from(access.lower[axis])
        if code.compare("slt", stop, end) == 0 if isinstance(stop, int) else stop is end:
            return None
        asked, start = Value(I64), Value(I64)
        with code.region([asked]) as test:
            code.create(ConditionOp, [code.value(code.compare("slt", asked, end), I1), asked])
        with code.region([start]) as body:
            code.create(YieldOp, [code.value(run_from(start))])
        loop = WhileOp.of(code.site, test.entry, body.entry, [code.value(stop)], [Value(I64)])
        code.ops.append(loop)
        return None

    along(Piece(access.base, [], []))


def _run(code: OpBuilder, step: Step, lane: Index) -> tuple[Index, Index]:
    """The step's quotient at a lane, and for how many lanes from there it is sure to stay the same."""
    dividend = code.add(step.start, lane)
    quotient = code.divide(dividend, step.divisor)
    remainder = code.subtract(dividend, code.multiply(quotient, step.divisor))
    period = code.greatest(step.divisor, code.subtract(0, step.divisor))
    length = code.subtract(code.choose(code.compare("slt", dividend, 0), 1, period), remainder)
    return quotient, code.greatest(length, 1)
