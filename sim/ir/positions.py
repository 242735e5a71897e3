"""Ops that ask where a thread is. Their results are the same for as long as it runs."""

from tiletick.sim.ir.program import StandardOp


class PositionOp(StandardOp):
    pure = True


class BlockIndex(PositionOp, name="block_index"):
    pass


class BlockCount(PositionOp, name="block_count"):
    pass


class SubIndex(PositionOp, name="sub_index"):
    """Which of the block's cores of its kind this is."""


class SubCount(PositionOp, name="sub_count"):
    """How many cores of its kind the block has."""
