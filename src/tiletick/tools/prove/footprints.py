"""From a symbolic view to the bytes that it may cover, as the target's model is told of them."""

from collections.abc import Hashable, Sequence
from math import inf

from tiletick.sim.dtypes import U8, DType
from tiletick.sim.ir.layout import GLOBAL, Allocation, View, layout
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.protocols.sync_model import Unprovable, Within
from tiletick.tools.prove.bounds import highest
from tiletick.tools.prove.facts import Facts
from tiletick.tools.prove.order import Place
from tiletick.tools.prove.terms import Term, of_atom
from tiletick.tools.prove.values import ANY_GLOBAL, Buffer, Choice, is_fixed

HUGE = 1 << 24
"""No on-chip memory has so many bytes, so a larger bound is as good as none."""
_ANY_SIZE = 1 << 40


class Footprints:
    """Makes views with known addresses. Those of a global buffer count from an origin that all of a block agrees on."""

    def __init__(self, hardware: Hardware) -> None:
        self._spaces = {space.name: space for space in hardware.spaces}
        self._allocations: dict[Hashable, Allocation] = {}
        self._places: dict[Allocation, Place] = {}
        self._unfollowed = Allocation("a global buffer", GLOBAL, ANY_GLOBAL.memory, 0, None, ANY_GLOBAL.site, True)

    def place(self, thread: int, allocation: Allocation) -> Place | None:
        """None for a buffer that is not followed."""
        if allocation.space == GLOBAL:
            return self._places.get(allocation)
        return Place((allocation.space, None if self._spaces[allocation.space].per_block else thread))

    def unfollowed(self, dtype: DType, sizes: Sequence[Term] | None, facts: Facts) -> View | Within:
        """Only its shape can matter, to what the op does on chip. Without `sizes`, not even that."""
        shape = None if sizes is None else _largest(sizes, facts)
        view = View(self._unfollowed, 0, 0, layout(dtype, shape or ()))
        if sizes is not None and _numbers(sizes, facts) is not None:
            return view
        return Within(view, None if shape is None else view)

    def of(self, buffer: Buffer, facts: Facts, *, tries_cases: bool) -> View | Within:
        """With `tries_cases`, it raises Undecided until an on-chip view that has a few places has only one."""
        if buffer.is_lost and buffer.within:
            known = self.of(buffer.within, facts, tries_cases=tries_cases)
            return Within(known.view if isinstance(known, Within) else known, None)
        if buffer.allocation.space == GLOBAL:
            return self._global(buffer, facts)
        return self._on_chip(buffer, facts, tries_cases)

    def anywhere_in(self, buffer: Buffer) -> Within:
        """For a global one."""
        return Within(_bytes(self._allocation(buffer.allocation, 0, None), -_ANY_SIZE, _ANY_SIZE), None)

    def _on_chip(self, buffer: Buffer, facts: Facts, tries_cases: bool) -> View | Within:
        name, start, size = buffer.allocation.name, facts.number(buffer.start), highest(facts, buffer.extent, HUGE)
        if start is None or buffer.is_lost:
            raise Unprovable(f"the address of {name} is not known")
        if size > HUGE and buffer.extent.parts:
            raise Unprovable(f"the size of {name} has no known limit")
        allocation = self._allocation(buffer.allocation, start, int(max(size, 0)))
        base, offset = (
            facts.number(term) if tries_cases else facts.range(term).number for term in (buffer.base, buffer.offset)
        )
        exact, largest = None, None
        if base is not None and offset is not None:
            exact, largest = _views(buffer, allocation, base, offset, facts)
        if exact:
            return exact
        low, high = _span(buffer, Term(), facts, start, start + size)
        if high - low > HUGE:
            raise Unprovable(f"the size or the offset of a view of {name} has no known limit, so it may leave it")
        return Within(_bytes(allocation, int(low), int(high)), largest)

    def _global(self, buffer: Buffer, facts: Facts) -> View | Within:
        if buffer.is_lost:
            return self.anywhere_in(buffer)
        address = facts.settle_cases(buffer.address(facts.algebra))
        origin = Term(0, tuple(part for part in address.parts if _is_origin(part[0], facts)))
        allocation, address = self._allocation(buffer.allocation, 0, None, origin), address - origin
        if not address.parts and buffer.dtype.bits >= 8:
            exact, largest = _views(buffer, allocation, address.constant, 0, facts)
            if largest:
                return exact or Within(largest, largest)
        low, high = _span(buffer, origin, facts, -HUGE, HUGE)
        around = self.anywhere_in(buffer).view if high - low == inf else _bytes(allocation, int(low), int(high))
        shaped = self.unfollowed(buffer.dtype, buffer.sizes, facts)
        return Within(around, shaped.largest if isinstance(shaped, Within) else shaped)

    def _allocation(self, like: Allocation, start: int, size: int | None, origin: Term | None = None) -> Allocation:
        key = like.name, like.memory, start, size, origin
        if key not in self._allocations:
            new = self._allocations[key] = Allocation(like.name, like.space, like.memory, start, size, like.site)
            if like.space == GLOBAL:
                self._places[new] = Place(like.memory, origin)
        return self._allocations[key]


def chosen(buffer: Buffer | Choice, facts: Facts) -> Buffer:
    """It raises Undecided until the choice is known."""
    while isinstance(buffer, Choice):
        buffer = buffer.if_true if facts.holds(buffer.condition) else buffer.if_false
    return buffer


def _views(
    buffer: Buffer, allocation: Allocation, base: int, offset: int, facts: Facts
) -> tuple[View | None, View | None]:
    """The view itself if its shape is known, and the view at its largest sizes if those are."""
    strides, shape = _numbers(buffer.strides, facts), _largest(buffer.sizes, facts)
    if strides is None or shape is None:
        return None, None
    largest = View(allocation, base, offset, layout(buffer.dtype, shape, strides))
    return (None if _numbers(buffer.sizes, facts) is None else largest), largest


def _numbers(terms: Sequence[Term], facts: Facts) -> tuple[int, ...] | None:
    numbers = [number for term in terms if (number := facts.range(term).number) is not None]
    return tuple(numbers) if len(numbers) == len(terms) else None


def _largest(sizes: Sequence[Term], facts: Facts) -> tuple[int, ...] | None:
    highs = [highest(facts, size, HUGE) for size in sizes]
    if any(high > HUGE and size.parts for high, size in zip(highs, sizes)):
        return None
    return tuple(int(max(high, 0)) for high in highs)


def _span(buffer: Buffer, origin: Term, facts: Facts, start: float, end: float) -> tuple[float, float]:
    """The first byte that it may cover and the one after the last. No closer look is taken from `start` to `end`."""
    bits, given = buffer.dtype.bits, [size - 1 for size in buffer.sizes if size.parts]
    first = (buffer.base - origin).times(8) + buffer.offset.times(bits)
    last = first + bits
    for size, stride in zip(buffer.sizes, buffer.strides):
        reach, sign = facts.algebra.product(size - 1, stride).times(bits), facts.range(stride)
        if sign.low >= 0:
            last += reach
        elif sign.high <= 0:
            first += reach
        else:
            return -inf, inf
    low, high = -highest(facts, -first, -8 * start, given), highest(facts, last, 8 * end, given)
    if low >= high:
        return 0, 0
    return (low // 8, -(-high // 8)) if high - low < inf else (-inf, inf)


def _bytes(allocation: Allocation, low: int, high: int) -> View:
    return View(allocation, low, 0, layout(U8, (high - low,)))


def _is_origin(monomial: Sequence[int], facts: Facts) -> bool:
    """Whether this part of an address is the same throughout a block, and may be of any size."""
    algebra, atoms = facts.algebra, list(map(of_atom, monomial))
    labels = (algebra.atoms[variable].label for atom in atoms for variable in algebra.variables(atom))
    return all(map(is_fixed, labels)) and any(facts.range(atom).size == inf for atom in atoms)
