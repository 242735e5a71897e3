"""The tile ops that place a program in its grid, order it against others, or talk to the user."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir.control import Flow, RegionOp, yielded
from tiletick.sim.ir.fields import Attribute, Operand, VariadicOperand
from tiletick.sim.ir.program import Region
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.value_ops import TileOp


class ProgramId(TileOp, name="program_id"):
    pure = True
    axis = Attribute[int]()


class NumPrograms(TileOp, name="num_programs"):
    pure = True
    axis = Attribute[int]()


# Inside a block


class Barrier(TileOp, name="barrier"):
    """Of the block's own threads."""


class Partitions(RegionOp, name="partitions"):
    """Regions that run concurrently, and join. The first yields the results."""

    is_isolated = True
    arguments = VariadicOperand()
    warps = Attribute[Sequence[int]]()

    def arguments_of(self, region: Region) -> list[Value]:
        """A region may take only the first few."""
        return self.arguments[: len(region.entry.arguments)]

    def flows(self) -> Sequence[Flow]:
        return [*((self.arguments, block.arguments) for block in self.blocks), (yielded(self.blocks[0]), self.results)]


class Pipe(TileOp, name="pipe"):
    """A ring of slots between one writer and its readers. It gives a handle, which is an i32."""

    buffers = VariadicOperand()
    capacity = Attribute[int]()
    readers = Attribute[Sequence[str]]()
    """Empty if it has one reader, without a name."""
    one_shot = Attribute[bool]()
    label = Attribute[str](key="name")


class PipeEndpoint(TileOp):
    handle = Operand()
    iteration = Operand()
    reader = Attribute[str | None](None)


class PipeAcquire(PipeEndpoint, name="pipe_acquire"):
    """The writer waits until the iteration's slot is free."""


class PipeCommit(PipeEndpoint, name="pipe_commit"):
    """The writer publishes the slot."""


class PipeClose(PipeEndpoint, name="pipe_close"):
    """The writer acquires the slot, and publishes it as the end."""


class PipeWait(PipeEndpoint, name="pipe_wait"):
    """A reader waits until the slot is published. It gives whether the pipe was closed there."""


class PipeRelease(PipeEndpoint, name="pipe_release"):
    """A reader is done with the slot."""


# Between cores


class CoreFlag(TileOp):
    sender = Attribute[str]()
    receiver = Attribute[str]()
    """Kinds of core."""
    id = Attribute[int]()
    sender_pipe = Attribute[str]()
    receiver_pipe = Attribute[str]()


class CoreSet(CoreFlag, name="core_set"):
    pass


class CoreWait(CoreFlag, name="core_wait"):
    pass


class CoreBarrier(TileOp, name="core_barrier"):
    mode = Attribute[str]()
    """Which of the launch's cores meet."""
    id = Attribute[int]()


# To the user, and from the user


class Print(TileOp, name="print"):
    values = VariadicOperand(data=True)
    prefix = Attribute[str]()
    hex = Attribute(False)

    def line(self, program: tuple[int, ...], values: Sequence[Array]) -> str:
        """What it shows, in the program at that place of the grid."""
        shown = [np.vectorize(hex)(x.view(f"u{x.itemsize}")) if self.hex else x for x in values]
        return " ".join([f"pid {program}", self.prefix, *map(str, shown)])


class Assert(TileOp, name="assert"):
    condition = Operand(data=True)
    message = Attribute[str]()


class Hint(TileOp, name="hint"):
    """Advice to a lowering about a value. Loops and scopes carry theirs as attributes."""

    subject = Operand()
    topic = Attribute[str](key="name")
    value = Attribute[Any]()
