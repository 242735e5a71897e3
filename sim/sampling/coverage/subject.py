"""What is reviewed: a machine program whose ops declare the bytes that they touch, or else a tile program."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from tiletick.sim.engine.launch import Kernel, Launch, Stream
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import MachineOp, Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.program_ops import Assert


class Undecidable(Exception):
    """What the programs do cannot be told without running them. The message says why."""


@dataclass
class Subject:
    streams: Sequence[Stream]
    grid: tuple[int, int, int]
    """Of blocks."""
    arguments: Sequence[View | int | float]
    is_folded: bool = False
    scratch: Sequence[str] = ()
    """As in `Folding`."""

    @property
    def blocks(self) -> int:
        return prod(self.grid)


def has_exact_touches(op: Op) -> bool:
    return isinstance(op, MachineOp) and op.has_exact_touches


def machine_subject(launch: Launch) -> Subject:
    folding = launch.folding
    scratch = folding.scratch if folding else ()
    return Subject(launch.kernel.streams, (launch.blocks, 1, 1), launch.arguments, folding is not None, scratch)


def tile_subject(launch: TileLaunch) -> Subject:
    """Each program counts as a block."""
    from tiletick.sim.tile.addresses import block_accesses  # HIVM input needs none of it

    return Subject([Stream("", block_accesses(launch.program).body)], launch.grid, launch.arguments)


def asserted(op: Op) -> Value | None:
    """The condition, if the op is an assertion."""
    if isinstance(op, MachineOp) and op.is_assertion:
        return next(iter(op.shown_operands()), None)
    return op.condition if isinstance(op, Assert) else None


def has_assertions(kernel: Kernel) -> bool:
    return any(isinstance(op, MachineOp) and op.is_assertion for op in kernel_ops(kernel))


def kernel_ops(kernel: Kernel) -> Iterator[Op]:
    return (op for stream in kernel.streams for op in stream.body.walk())
