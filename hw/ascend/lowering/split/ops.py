"""The ops that live only between the passes of the split."""

from dataclasses import dataclass
from math import prod

from tiletick.hw.ascend.chip import CUBE, VECTOR
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Attribute, Operand
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.tile.value_ops import TileOp


@dataclass(eq=False, repr=False)
class Channel:
    """The way by which one value crosses from one kind of core to the other."""

    name: str
    site: Site
    sender: str
    tile: TileType
    is_scalar: bool
    repeats: bool
    """It is in a loop."""
    slots: int = 1
    full: int = 0
    """The id of the flag that counts the full slots."""
    free: int | None = None
    """The id of the flag that counts the free slots, if any slot is used twice."""

    def __repr__(self) -> str:
        return f"<{self.name or 'a tile'} from {self.sender}>"

    @property
    def receiver(self) -> str:
        return VECTOR if self.sender == CUBE else CUBE

    @property
    def bytes_per_block(self) -> int:
        return self.slots * prod(self.tile.shape) * self.tile.dtype.bits // 8


class ChannelOp(TileOp):
    channel = Attribute[Channel]()


class Send(ChannelOp, name="send"):
    value = Operand(data=True)


class Receive(ChannelOp, name="receive"):
    """Gives the value that was sent."""


class StashOp(TileOp):
    """Uses a buffer in which a tile waits between two stages of a pipelined loop."""

    slot = Operand()
    slots = Attribute[int]()
    origin = Attribute[Value]()
    """The tile, as it was before pipelining. It tells one stash from another."""
    halved_axis = Attribute[int | None](None)
    """Each way of halving a tile has a buffer of its own."""


class Stash(StashOp, name="stash"):
    value = Operand(data=True)


class Unstash(StashOp, name="unstash"):
    """Gives the tile in the slot."""
