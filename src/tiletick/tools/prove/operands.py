"""From an instruction's symbolic operands to what the target's model is told of them."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from math import inf

from tiletick.sim.dtypes import U8
from tiletick.sim.engine.launch import Launch
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, Allocation, View, layout
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.protocols.sync_model import Unprovable, Within
from tiletick.sim.sizes import round_up
from tiletick.tools.prove.facts import Facts
from tiletick.tools.prove.order import Place
from tiletick.tools.prove.terms import Term
from tiletick.tools.prove.values import ANY_GLOBAL, BLOCK, BLOCKS, Argument, Buffer, Choice, Evaluator

_ANY_SIZE = 1 << 40


class GlobalBuffers:
    """Which global buffers the proof follows: those through which a block's cores can hand data to each other.

    Overlaps in any other depend on the strides and sizes that the caller passes, so no proof could rule them out.
    """

    def __init__(self, launch: Launch) -> None:
        self._memories: dict[Value, set[Hashable]] = {}
        self.written: set[Hashable] = set()
        streams, users = launch.kernel.streams, defaultdict(set)
        for stream in streams:
            def_use = DefUse(stream.body)
            arguments = zip(stream.body.entry.arguments, launch.arguments)
            given = {value: view.allocation.memory for value, view in arguments if isinstance(view, View)}
            for op in stream.body.walk():
                for touch in op.touches():
                    if touch.buffer.space == GLOBAL:
                        memories = self._memories[touch.buffer] = _roots(touch.buffer, def_use, given)
                        self.written.update(memories if touch.mode is not Mode.READ else ())
                        for memory in memories:
                            users[memory].add(stream.core)
        scratch = {buffer.allocation.memory for buffer in launch.buffers if not buffer.allocation.given}
        shared = {memory for memory in self.written if len(users[memory]) > 1 or memory in scratch}
        self._followed = shared if sum(stream.copies for stream in streams) > 1 else set()

    def follows(self, value: Value) -> bool:
        return value.space != GLOBAL or not self._followed.isdisjoint(self._memories.get(value, ()))

    def is_constant(self, memory: Hashable) -> bool:
        return self.written.isdisjoint((memory, ANY_GLOBAL.memory))


def _roots(buffer: Value, def_use: DefUse, given: Mapping[Value, Hashable]) -> set[Hashable]:
    views = reachable([buffer], def_use.sources, lambda value: value.space)
    roots = (view for view in views if not any(source.space for source in def_use.sources.get(view, ())))
    return {given.get(root, ANY_GLOBAL.memory) for root in roots}


class Views:
    """Makes views with known addresses. Those of a global buffer count from an origin that all of a block agrees on."""

    def __init__(self, hardware: Hardware, *, tries_cases: bool) -> None:
        """With `tries_cases`, an on-chip view that has a few possible places is followed to each of them."""
        self._spaces, self._tries_cases = {space.name: space for space in hardware.spaces}, tries_cases
        self._allocations: dict[Hashable, Allocation] = {}
        self._places: dict[Allocation, Place] = {}
        self._unfollowed = Allocation("a global buffer", GLOBAL, ANY_GLOBAL.memory, 0, None, ANY_GLOBAL.site, True)

    def place(self, thread: int, allocation: Allocation) -> Place | None:
        if allocation.space == GLOBAL:
            return self._places.get(allocation)
        return Place((allocation.space, None if self._spaces[allocation.space].per_block else thread))

    def unfollowed(self, kind: BufferType) -> View | Within:
        """Only its shape can matter, to what the op does on chip."""
        view = View(self._unfollowed, 0, 0, layout(kind.dtype, kind.sizes))
        return Within(view) if None in kind.shape else view

    def known(self, buffer: Buffer | Choice, facts: Facts, evaluator: Evaluator) -> View | Within:
        """It raises Undecided while there are cases to try."""
        buffer = chosen(buffer, facts)
        return (
            self._global(buffer, facts, evaluator)
            if buffer.allocation.space == GLOBAL
            else self._on_chip(buffer, facts)
        )

    def _on_chip(self, buffer: Buffer, facts: Facts) -> View | Within:
        like, start, size = buffer.allocation, facts.number(buffer.start), facts.range(buffer.extent).high
        if start is None or size == inf:
            raise Unprovable(f"the {'address' if start is None else 'size'} of {like.name} is not known")
        allocation = self._allocation(like, start, max(int(size), 0))
        numbers = [] if buffer.is_lost else self._numbers([buffer.base, buffer.offset], facts, self._tries_cases)
        if numbers and (view := self._view(buffer, allocation, numbers[0], numbers[1], facts)):
            return view
        whole = round_up(max(int(size), 0), self._spaces[like.space].alignment)
        return Within(View(allocation, start, 0, layout(U8, (whole,))))

    def _global(self, buffer: Buffer, facts: Facts, evaluator: Evaluator) -> View | Within:
        part: Buffer | None = buffer
        while part:
            if not part.is_lost and self._numbers([*part.sizes, *part.strides, Term()], facts, False):
                address = facts.settle_cases(evaluator.address(part))
                origin = address - address.constant
                if _is_invariant(origin, facts) and part.dtype.bits >= 8:
                    allocation = self._allocation(part.allocation, 0, None, origin)
                    if view := self._view(part, allocation, address.constant, 0, facts):
                        return view if part is buffer else Within(view)
            part = part.parent
        return Within(View(self._allocation(buffer.allocation, 0, None), 0, 0, layout(U8, (_ANY_SIZE,))))

    def _view(self, buffer: Buffer, allocation: Allocation, base: int, offset: int, facts: Facts) -> View | None:
        rank = len(buffer.sizes)
        numbers = self._numbers([*buffer.sizes, *buffer.strides, Term()], facts, False)
        if not numbers or min(numbers[:rank], default=0) < 0:
            return None
        return View(allocation, base, offset, layout(buffer.dtype, tuple(numbers[:rank]), tuple(numbers[rank:-1])))

    def _numbers(self, terms: Sequence[Term], facts: Facts, tries_cases: bool) -> list[int]:
        """Empty unless all are known."""
        numbers = [facts.number(term) if tries_cases else facts.range(term).number for term in terms]
        return [] if None in numbers else [number or 0 for number in numbers]

    def _allocation(self, like: Allocation, start: int, size: int | None, origin: Term | None = None) -> Allocation:
        key = like.name, like.memory, start, size, origin
        if key not in self._allocations:
            new = self._allocations[key] = Allocation(like.name, like.space, like.memory, start, size, like.site)
            if like.space == GLOBAL:
                self._places[new] = Place(like.memory, origin)
        return self._allocations[key]


def chosen(buffer: Buffer | Choice, facts: Facts) -> Buffer:
    while isinstance(buffer, Choice):
        buffer = buffer.if_true if facts.holds(buffer.condition) else buffer.if_false
    return buffer


def _is_invariant(term: Term, facts: Facts) -> bool:
    labels = (facts.algebra.atoms[variable].label for variable in facts.algebra.variables(term))
    return all(label in (BLOCK, BLOCKS) or isinstance(label, Argument) for label in labels)
