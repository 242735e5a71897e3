"""Which buffers in global memory the proof follows."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from tiletick.sim.engine.launch import Launch
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.values import Value
from tiletick.tools.prove.values import ANY_GLOBAL


class GlobalBuffers:
    """It follows those through which a block's cores can hand data to each other.

    Overlaps in any other depend on the strides and sizes that the caller passes, so no proof could rule them out.
    """

    def __init__(self, launch: Launch, *, with_reloads: bool) -> None:
        """`with_reloads` adds every buffer that the kernel both writes and reads."""
        self._memories: dict[Value, set[Hashable]] = {}
        self.written: set[Hashable] = set()
        read: set[Hashable] = set()
        streams, users = launch.kernel.streams, defaultdict(set)
        for stream in streams:
            def_use = DefUse(stream.body)
            arguments = zip(stream.body.entry.arguments, launch.arguments)
            given = {value: view.allocation.memory for value, view in arguments if isinstance(view, View)}
            for op in stream.body.walk():
                for touch in op.touches():
                    if touch.buffer.space == GLOBAL:
                        memories = self._memories[touch.buffer] = _roots(touch.buffer, def_use, given)
                        (read if touch.mode is Mode.READ else self.written).update(memories)
                        for memory in memories:
                            users[memory].add(stream.core)
        scratch = {buffer.allocation.memory for buffer in launch.buffers if not buffer.allocation.given}
        shared = {memory for memory in self.written & read if len(users[memory]) > 1 or memory in scratch}
        self._followed = shared if sum(stream.copies for stream in streams) > 1 else set()
        if with_reloads:
            self._followed |= self.written & read
        self.may_alias = bool(self._followed) and ANY_GLOBAL.memory in users
        """Whether a buffer that is given by its address may be one of those that are followed."""

    def follows(self, value: Value) -> bool:
        return value.space != GLOBAL or not self._followed.isdisjoint(self._memories.get(value, ()))

    def may_change(self, value: Value) -> bool:
        """Whether it is a global buffer that the kernel writes."""
        return not all(map(self.is_constant, self._memories.get(value, ())))

    def is_constant(self, memory: Hashable) -> bool:
        if memory == ANY_GLOBAL.memory:
            return not self.written
        return self.written.isdisjoint((memory, ANY_GLOBAL.memory))


def _roots(buffer: Value, def_use: DefUse, given: Mapping[Value, Hashable]) -> set[Hashable]:
    views = reachable([buffer], def_use.sources, lambda value: value.space)
    roots = (view for view in views if not any(source.space for source in def_use.sources.get(view, ())))
    return {given.get(root, ANY_GLOBAL.memory) for root in roots}
