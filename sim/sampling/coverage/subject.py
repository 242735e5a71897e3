"""What is reviewed: a machine program whose target describes its transfers, or else a tile program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

from tiletick.sim.engine.launch import Kernel, Launch, Stream
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op, Region, Touch
from tiletick.sim.tile.program import TileLaunch


class Undecidable(Exception):
    """What the programs do cannot be told without running them. The message says why."""


Transfers = Callable[[Region], Mapping[Op, Sequence[Touch]]]


@dataclass
class Subject:
    streams: Sequence[Stream]
    grid: tuple[int, int, int]
    """Of blocks."""
    arguments: Sequence[View | int | float]
    touches: Mapping[Op, Sequence[Touch]] = field(default_factory=dict)
    """For the ops of a machine program. Those of a tile program are known."""
    is_folded: bool = False
    scratch: Sequence[str] = ()
    """As in `Folding`."""

    @property
    def blocks(self) -> int:
        return prod(self.grid)


def machine_subject(launch: Launch, transfers: Transfers) -> Subject:
    streams, folding = launch.kernel.streams, launch.folding
    touches = {op: each for stream in streams for op, each in transfers(stream.body).items()}
    scratch = folding.scratch if folding else ()
    return Subject(streams, (launch.blocks, 1, 1), launch.arguments, touches, folding is not None, scratch)


def tile_subject(launch: TileLaunch) -> Subject:
    """Each program counts as a block."""
    from tiletick.sim.tile.addresses import block_accesses  # HIVM input needs none of it

    return Subject([Stream("", block_accesses(launch.program).body)], launch.grid, launch.arguments)


def is_assertion(op: Op) -> bool:
    return "assert" in (op.name, op.attributes.get("debugtype"))


def has_assertions(kernel: Kernel) -> bool:
    return any(is_assertion(op) for stream in kernel.streams for op in stream.body.walk())
