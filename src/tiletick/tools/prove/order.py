"""Happens-before, in a form that has only so many states however long a program runs.

Each distinct access (its thread, pipe, op and bytes) has a bit. Each pipe, and each set that no wait has taken yet, has
a mask of the accesses that it does *not* know to be done. A later run of an access takes the place of the earlier
one: sync orders all of a pipe's earlier work, so whoever knows that the later run is done knows it of the earlier too.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import and_
from typing import NamedTuple

from tiletick.sim.engine.sync import Round, Semaphore
from tiletick.sim.intervals import Spans
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import Allocation, Pattern
from tiletick.sim.machine.hardware import FlagRule, Hardware
from tiletick.sim.machine.instruction import Access, Flag, Instruction, Kind
from tiletick.tools.prove.doubts import Doubt

_SITES_WITH_OWN_BITS = 8
"""More ops than this that make one access share a bit. That loses no precision, and keeps the masks short."""


class Place(NamedTuple):
    """Where an allocation's addresses count from."""

    memory: Hashable
    origin: Hashable = ()
    """Two accesses to one memory from different origins may overlap. None differs even from itself."""


@dataclass(eq=False)
class _Region:
    origin: Hashable
    address: int
    pattern: Pattern
    end: int
    neighbours: list["_Region"] = field(default_factory=list)
    """Those that share a byte with it, itself included."""
    own: list[int] = field(default_factory=lambda: [0, 0])
    met: list[int] = field(default_factory=lambda: [0, 0])
    """The masks of the reads and of the writes: of this region, and of all its neighbours."""

    @cached_property
    def spans(self) -> Spans:
        starts = self.pattern.offsets() + self.address
        return Spans.of_runs(starts, starts + self.pattern.run)

    def overlaps(self, other: "_Region") -> bool:
        if self.origin is None or self.origin != other.origin:
            return True
        if self.end <= other.address or other.end <= self.address:
            return False
        return self.pattern.runs == other.pattern.runs == 1 or (self.spans & other.spans).size > 0


class _Touch(NamedTuple):
    bit: int
    region: _Region
    writes: bool
    buffer: str


class Queue(NamedTuple):
    """Names the sets that wait in one place."""

    thread: int
    flag: Flag
    meeting: object = None
    """Given for a thread's sets that still need those of the other members of a rendezvous."""


class Knowledge:
    """The part of a path's state that this module follows."""

    def __init__(self, pipes: list[int], sets: dict[Queue, tuple[int, ...]], sites: dict[Queue, Site]) -> None:
        self.pipes = pipes
        self.sets = sets
        self.sites = sites
        """Of the latest set in each queue."""
        self.fresh = 0
        """Accesses that nobody knows to be done, and that are yet to be added to every mask."""

    def flush(self) -> None:
        if fresh := self.fresh:
            self.pipes = [mask | fresh for mask in self.pipes]
            self.sets = {queue: tuple([mask | fresh for mask in masks]) for queue, masks in self.sets.items()}
            self.fresh = 0

    def change(self, function: Callable[[int], int]) -> None:
        self.pipes = list(map(function, self.pipes))
        self.sets = {queue: tuple(map(function, masks)) for queue, masks in self.sets.items()}

    def copy(self) -> "Knowledge":
        self.flush()
        return Knowledge(list(self.pipes), dict(self.sets), dict(self.sites))

    @property
    def counts(self) -> Hashable:
        """Only states that agree in this can be joined."""
        return frozenset((queue, len(masks)) for queue, masks in self.sets.items())

    def join(self, other: "Knowledge") -> bool:
        """Forgets what the other does not know. Returns whether that changed anything."""
        self.flush()
        other.flush()
        pipes = [a | b for a, b in zip(self.pipes, other.pipes)]
        sets = {queue: tuple(a | b for a, b in zip(masks, other.sets[queue])) for queue, masks in self.sets.items()}
        changed = (pipes, sets) != (self.pipes, self.sets)
        self.pipes, self.sets = pipes, sets
        return changed

    def push(self, queue: Queue, mask: int, site: Site) -> None:
        self.sets[queue] = (*self.sets.get(queue, ()), mask)
        self.sites[queue] = site

    def pop(self, queue: Queue) -> int:
        first, *rest = self.sets.pop(queue)
        if rest:
            self.sets[queue] = tuple(rest)
        return first


class Order:
    def __init__(
        self, hardware: Hardware, threads: int, place: Callable[[int, Allocation], Place | None], lead: int | None
    ) -> None:
        """`place` is None for a buffer that is not followed. Past a `lead` of so many waits, no count is kept."""
        self._hardware, self._threads, self._place, self._lead = hardware, threads, place, lead
        self._width = len(hardware.pipes)
        self._lanes = {pipe.name: 0 if pipe.inline else number for number, pipe in enumerate(hardware.pipes)}
        self._rules = {rule.family: rule for rule in hardware.flag_rules}
        self._legal_flags: dict[Flag, FlagRule] = {}
        self._own = [0] * (threads * self._width)
        """For each pipe of each thread, the mask of its accesses."""
        self._regions: dict[Hashable, dict[tuple[Hashable, int, Pattern], _Region]] = {}
        self._bits: dict[tuple[int, _Region, bool], dict[Site | None, int]] = defaultdict(dict)
        self._makers: dict[int, Instruction] = {}
        """For each bit, the latest instruction that has made its access."""
        self._feeders: dict[Queue, object] = {}
        """For each counter between cores, the rendezvous that adds to it."""
        self._touches: dict[tuple[int, Instruction], list[_Touch]] = {}
        self._next_bit = 1
        self._takes: dict[Queue, int] = {}
        """For each counter between cores, a mask with a bit for each of its latest waits. The lowest is the latest."""

    def start(self) -> Knowledge:
        return Knowledge([0] * (self._threads * self._width), {}, {})

    def is_blocked(self, known: Knowledge, thread: int, instruction: Instruction) -> bool:
        """Whether it waits for another thread, which has yet to set the flag."""
        flag = instruction.flag
        is_shared_wait = instruction.kind is Kind.WAIT and instruction.port is not None
        return is_shared_wait and flag is not None and Queue(thread, flag) not in known.sets

    def issue(self, known: Knowledge, thread: int, instruction: Instruction) -> None:
        """It raises Doubt if the instruction may race, or misuse a flag."""
        first = thread * self._width
        lane, kind = first + self._lanes[instruction.pipe], instruction.kind
        if kind is Kind.WORK:
            self._work(known, thread, lane, instruction)
            return
        known.flush()
        if kind is Kind.BARRIER:
            self._learn(known, lane, ~self._own[lane])
        elif kind is Kind.DRAIN:
            lanes = range(first, first + self._width)
            self._learn(known, first, reduce(and_, (known.pipes[each] & ~self._own[each] for each in lanes)))
        else:
            assert instruction.flag
            use = self._set if kind is Kind.SET else self._wait
            use(known, Queue(thread, instruction.flag), lane, instruction, self._rule(instruction, instruction.flag))

    def finish(self, known: Knowledge) -> None:
        for queue in known.sets:
            if self._rules[queue.flag.family].balanced:
                raise Doubt(f"{queue.flag} may be left set", [known.sites[queue]])

    # Accesses

    def _work(self, known: Knowledge, thread: int, lane: int, instruction: Instruction) -> None:
        if (touches := self._touches.get((thread, instruction))) is None:
            followed = (self._touch(thread, lane, instruction, access) for access in instruction.accesses)
            touches = self._touches[thread, instruction] = [touch for touch in followed if touch]
        unordered = known.pipes[lane] | known.fresh
        if lane % self._width == 0 or self._hardware.pipes[lane % self._width].ordered:
            unordered &= ~self._own[lane]
        for bit, region, writes, buffer in touches:
            reads, written = region.met
            if racing := unordered & (written | reads if writes else written):
                other = self._makers[1 << racing.bit_length() - 1]
                reason = f"`{instruction.name}` may race on {buffer} with `{other.name}` on line {other.site.line}"
                raise Doubt(reason, [instruction.site, other.site])
            known.fresh |= bit
            self._makers[bit] = instruction
        for source, target in instruction.cost.handshakes if known.sets else ():
            self._require_library_flag(known, thread, instruction, source, target)

    def _touch(self, thread: int, lane: int, instruction: Instruction, access: Access) -> _Touch | None:
        if not access.pattern.run or (place := self._place(thread, access.allocation)) is None:
            return None
        if instruction.cache:
            reason = f"`{instruction.name}` reaches {access.allocation.name} through a cache, which is not followed"
            raise Doubt(reason, [instruction.site], is_final=True)
        region, writes = self._region(place, access.address, access.pattern), access.mode is not Mode.READ
        bits = self._bits[lane, region, writes]
        key = instruction.site if instruction.site in bits or len(bits) < _SITES_WITH_OWN_BITS else None
        if key not in bits:
            bit = bits[key] = self._new_bits(1)
            self._own[lane] |= bit
            region.own[writes] |= bit
            for neighbour in region.neighbours:
                neighbour.met[writes] |= bit
        return _Touch(bits[key], region, writes, access.allocation.name)

    def _region(self, place: Place, address: int, pattern: Pattern) -> _Region:
        regions, key = self._regions.setdefault(place.memory, {}), (place.origin, address, pattern)
        if key not in regions:
            new = _Region(*key, address + pattern.extent)
            for other in filter(new.overlaps, regions.values()):
                new.neighbours.append(other)
                other.neighbours.append(new)
                new.met = [a | b for a, b in zip(new.met, other.own)]
            new.neighbours.append(new)
            regions[key] = new
        return regions[key]

    def _new_bits(self, count: int) -> int:
        mask = self._next_bit * ((1 << count) - 1)
        self._next_bit <<= count
        return mask

    def _learn(self, known: Knowledge, lane: int, mask: int) -> None:
        """What the dispatcher learns reaches all that it issues from then on."""
        for each in range(lane, lane + self._width) if lane % self._width == 0 else (lane,):
            known.pipes[each] &= mask

    # Flags

    def _rule(self, instruction: Instruction, flag: Flag) -> FlagRule:
        if rule := self._legal_flags.get(flag):
            return rule
        rule = self._rules[flag.family]
        if rule.ids is not None and not 0 <= flag.id < rule.ids:
            raise Doubt(f"{flag} may be used, which is out of range", [instruction.site])
        if (flag.source, flag.target, flag.id) in map(tuple, rule.reserved):
            raise Doubt(f"{flag} may be used, which is reserved", [instruction.site])
        self._legal_flags[flag] = rule
        return rule

    def _require_library_flag(self, known: Knowledge, thread: int, op: Instruction, source: str, target: str) -> None:
        for rule in self._rules.values():
            for number, library in rule.library_ids[:1]:
                if (queue := Queue(thread, Flag(rule.family, number, source, target))) in known.sets:
                    reason = f"{queue.flag} may be held over `{op.name}`, inside which {library} uses it"
                    raise Doubt(reason, [op.site, known.sites[queue]])

    def _set(self, known: Knowledge, queue: Queue, lane: int, instruction: Instruction, rule: FlagRule) -> None:
        mask, site = known.pipes[lane] & ~self._own[lane], instruction.site
        if isinstance(instruction.port, Round):
            self._arrive(known, queue, mask, instruction, rule)
            return
        if not rule.balanced:
            known.sets.pop(queue, None)
        elif len(known.sets.get(queue, ())) == rule.limit:
            raise Doubt(f"{queue.flag} may be set while it is still set", [site, known.sites[queue]])
        # What a core knows of waits comes through its dispatcher, so its own flags need not carry that.
        known.push(queue, mask | sum(self._takes.values()), site)

    def _wait(self, known: Knowledge, queue: Queue, lane: int, instruction: Instruction, rule: FlagRule) -> None:
        if not rule.balanced:
            self._learn(known, lane, known.sets.get(queue, (-1,))[0])
            return
        if queue not in known.sets:
            raise Doubt(f"the wait for {queue.flag} may come with no set before it", [instruction.site])
        self._learn(known, lane, known.pop(queue))
        if isinstance(instruction.port, Semaphore) and rule.limit:
            takes = self._waits_of(queue, rule.limit)
            known.change(lambda mask: self._after_take(mask, takes))
            self._learn(known, lane, ~takes)

    def _waits_of(self, counter: Queue, limit: int) -> int:
        if counter not in self._takes:
            self._takes[counter] = self._new_bits(limit)
        return self._takes[counter]

    def _after_take(self, mask: int, takes: int) -> int:
        unknown = ((mask & takes) << 1 | takes & -takes) & takes
        return mask | (takes if self._lead and unknown.bit_count() > self._lead else unknown)

    def _arrive(self, known: Knowledge, own: Queue, mask: int, instruction: Instruction, rule: FlagRule) -> None:
        """Once every member of a rendezvous has set the flag, each listener's counter goes up."""
        meeting, site = instruction.port.rendezvous, instruction.site
        known.push(own._replace(meeting=meeting), mask, site)
        arrivals = [Queue(member, own.flag, meeting) for member in meeting.members]
        if len(known.sets[own._replace(meeting=meeting)]) > 2 * (rule.limit or 1):
            raise Doubt(f"one core may set {own.flag} far more often than the others that must meet it", [site])
        if not all(queue in known.sets for queue in arrivals):
            return
        mask = reduce(and_, map(known.pop, arrivals))
        for listener in meeting.listeners:
            counter = Queue(listener.owner, own.flag)
            if self._feeders.setdefault(counter, meeting) is not meeting:
                raise Doubt(f"sets of two scopes add to {own.flag}, so timing decides which one a wait takes", [site])
            # The counter must have room, whatever the timing: enough of its waits must be known to be done.
            if rule.limit:
                unknown = (mask & self._waits_of(counter, rule.limit)).bit_count()
                if len(known.sets.get(counter, ())) + unknown >= rule.limit:
                    raise Doubt(f"nothing may keep {own.flag} within its limit of {rule.limit} sets", [site])
            known.push(counter, mask, site)
