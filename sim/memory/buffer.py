"""The buffers that a launch has in global memory."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial

from tiletick.sim.dtypes import Array, DType
from tiletick.sim.io.limits import BUFFER_SIZE, COMPUTED_SIZE
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.layout import GLOBAL, Allocation, IndexedMemory, View, layout
from tiletick.sim.ir.views import POINTER_SHIFT
from tiletick.sim.memory.contents import Memory


class Buffer:
    """A buffer in global memory. Each is a memory of its own, so running off its end harms no other."""

    def __init__(
        self,
        number: int,
        name: str,
        size: int | None,
        site: Site,
        *,
        output: bool = False,
        defined: bool = True,
        cached: bool = False,
        fill: Callable[[], Array] | None = None,
    ) -> None:
        """`number` is unique within a launch. With no `size` in bytes, the buffer is as large as its use.

        `fill` makes the contents, only if values are computed. The kernel writes into the array that it returns.
        `cached` says that the launch before has just used the buffer, so a shared cache may still hold it.
        """
        if (size or 0) > BUFFER_SIZE.value:
            raise InputError(BUFFER_SIZE.refusal(f"{name}, of {size:,} bytes,"), site)
        if (size or 0) > COMPUTED_SIZE.value:
            fill = partial(_refuse, COMPUTED_SIZE.refusal(f"with its values computed, {name}"), site)
        self.number = number
        self.output = output
        self.cached = cached
        self.host_address: int | None = None
        """Where a script has these bytes. A kernel may be given such addresses as integers."""
        self.is_snapshot = False
        self.allocation = Allocation(name, GLOBAL, IndexedMemory(GLOBAL, number), 0, size, site, given=defined)
        limit = COMPUTED_SIZE.value if size is None else size
        self.memory = Memory(size or 0, limit=limit, defined=defined, fill=fill, on_chip=False)

    def snapshot(self) -> "Buffer":
        """The buffer as it is now, in bytes of its own. Views of this buffer serve for that one too."""
        twin = copy(self)
        twin.memory = self.memory.copy(now=self.host_address is not None and not self.is_snapshot)
        twin.is_snapshot = True
        return twin

    def blank(self) -> "Buffer":
        """The same buffer with zeros for its contents, which take no room until they are written."""
        if self.memory.size > COMPUTED_SIZE.value:
            _refuse(COMPUTED_SIZE.refusal(f"with its values computed, {self.allocation.name}"), self.allocation.site)
        twin = copy(self)
        twin.memory = Memory(self.memory.size, limit=self.memory.limit, defined=self.allocation.given, on_chip=False)
        return twin

    def array(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        """A copy of all its bytes, for a type of whole bytes."""
        return self.memory.data.view(dtype.numpy).reshape(shape).copy()

    def view(self, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...] | None = None) -> View:
        return View(self.allocation, 0, 0, layout(dtype, shape, strides))


def locate(pointer: int, buffers: Sequence[Buffer], site: Site) -> tuple[Buffer, int]:
    """The buffer that a pointer is in, and the byte there. It is a script's address, or one that `pointer` gave."""
    for buffer in buffers:
        if buffer.host_address is not None and 0 <= pointer - buffer.host_address < buffer.memory.size:
            return buffer, pointer - buffer.host_address
    for buffer in buffers:
        byte = pointer - (buffer.number + 1 << POINTER_SHIFT)
        if abs(byte) < 1 << POINTER_SHIFT - 1:
            return buffer, byte
    raise InputError(f"the pointer {pointer:#x} is in none of the launch's buffers", site)


def _refuse(message: str, site: Site) -> Array:
    raise InputError(message, site)
