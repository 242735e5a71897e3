"""AutoSync: writes the flags and barriers that order a stream's pipes.

They are all `hidden`: a kernel's author did not write them, so gets no notes about them.
"""

from collections import defaultdict

from tiletick.hw.ascend.a2.isa.chip import FLAG
from tiletick.hw.ascend.a2.isa.cube import L0_BYTES, UNUSED
from tiletick.hw.ascend.lowering.autosync_edges import Edge, EdgeFinder, Step
from tiletick.hw.ascend.lowering.autosync_ids import Assignment, assign_ids
from tiletick.hw.ascend.lowering.counters import Counters
from tiletick.hw.ascend.lowering.options import Options
from tiletick.hw.ascend.lowering.storage import PRODUCTS, Memories, is_fence
from tiletick.hw.ascend.lowering.writer import Writer
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import Nesting, all_blocks
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.machine.hardware import Hardware

Pair = tuple[str, str]

# The flags that a product handles itself, and their places among its `sync_related_args`.
_WAITED_INSIDE = {("MTE2", "MTE1", "a"): 0, ("MTE2", "MTE1", "b"): 1}
_SET_INSIDE = {("MTE1", "MTE2", "a"): 2, ("MTE1", "MTE2", "b"): 3}
_ITERATION, _HALVES = 4, (5, 6)
_L0_PAIR = ("M", "MTE1")


def synchronise(body: Block, memories: Memories, counters: Counters, hardware: Hardware, options: Options) -> None:
    if options.autosync == "off":
        return
    sync = _Sync(body, counters)
    if options.autosync == "barrier_all":
        for op in sync.nesting.block:
            if memories.touches(op):
                sync.barrier(sync.before(op), "ALL")
    else:
        handshake = options.unit_flag and _enable_unit_flags(sync.nesting)
        finder = EdgeFinder(memories, "L0C" if handshake else None, options.inter_no_alias)
        finder.visit(body)
        sync.order(finder.edges, hardware)
        if options.multibuffer:
            sync.alternate_l0_halves()
    sync.finish()


class _Sync:
    def __init__(self, body: Block, counters: Counters) -> None:
        self.nesting = Nesting(body)
        self._body, self._counters = body, counters
        self._before: dict[Op, list[Op]] = defaultdict(list)
        self._after: dict[Op, list[Op]] = defaultdict(list)
        self._inside: dict[Op, dict[int, Value]] = defaultdict(dict)
        self._opening: list[Op] = []
        self._closing: list[Op] = []

    def before(self, op: Op) -> Writer:
        return Writer(op.site, self._before[op])

    def after(self, op: Op) -> Writer:
        return Writer(op.site, self._after[op])

    def barrier(self, writer: Writer, pipe: str) -> None:
        writer.do("pipe_barrier", pipe=f"PIPE_{pipe}", hidden=True)

    def order(self, edges: list[Edge], hardware: Hardware) -> None:
        by_pair: dict[Pair, list[Edge]] = defaultdict(list)
        for edge in edges:
            by_pair[edge.source, edge.target].append(edge)
        for pair, members in by_pair.items():
            if pair[0] == pair[1]:
                for edge in members:
                    self.barrier(self.before(edge.before.op), edge.target)
                continue
            if not (free := self._free_ids(pair, hardware)):
                message = f"no flag id is left to order {pair[1]} after {pair[0]}; try autosync='barrier_all'"
                raise InputError(message, members[0].before.op.site)
            for assignment in assign_ids(members, free, self.nesting):
                self._write(assignment)

    def _free_ids(self, pair: Pair, hardware: Hardware) -> list[int]:
        rule = next(rule for rule in hardware.flag_rules if rule.family == FLAG)
        taken = {number for *pipes, number in rule.reserved if tuple(pipes) == pair}
        if "S" in pair or pair[0] == "V":
            taken |= {number for number, _ in rule.library_ids[:1]}  # templates use it inside an op
        if set(pair) == set(_L0_PAIR):
            taken |= {0, 1}
        for op in self.nesting.block:
            if op.name == "set_flag" and pair == tuple(
                op.attributes[f"{end}_pipe"].removeprefix("PIPE_") for end in ("set", "wait")
            ):
                if op.operands:
                    return []
                taken.add(int(str(op.attributes["static_event_id"]).removeprefix("EVENT_ID")))
        return [number for number in range(rule.ids or 0) if number not in taken]

    def _write(self, assignment: Assignment) -> None:
        edge, first, loop, adjacent = assignment
        pair = edge.source, edge.target
        if adjacent:
            for name in ("set_flag", "wait_flag"):
                _flag(self.before(edge.before.op), name, pair, first)
            return
        if not self._hand_over(edge.before, _WAITED_INSIDE, assignment):
            writer = self.before(edge.before.op)
            _flag(writer, "wait_flag", pair, self._id(writer, assignment))
        if not self._hand_over(edge.after, _SET_INSIDE, assignment):
            writer = self.after(edge.after.op)
            _flag(writer, "set_flag", pair, self._id(writer, assignment))
        for number in range(first, first + edge.distance):
            self._prime(edge.before.op, pair, number, loop)

    def _prime(self, op: Op, pair: Pair, number: int, loop: Op | None) -> None:
        _flag(Writer(op.site, self._before[loop] if loop else self._opening), "set_flag", pair, number)
        _flag(Writer(op.site, self._after[loop] if loop else self._closing), "wait_flag", pair, number)

    def _id(self, writer: Writer, assignment: Assignment) -> Value | int:
        edge, first = assignment.edge, assignment.first_id
        return (
            writer.binary("addi", self._counters.turn(edge.block, edge.distance), first) if edge.distance > 1 else first
        )

    def _hand_over(self, step: Step, places: dict[tuple[str, str, str], int], assignment: Assignment) -> bool:
        place = places.get((assignment.edge.source, assignment.edge.target, step.part))
        if place is None or place in self._inside[step.op] or step.op.group("sync_related_args"):
            return False
        writer = self.before(step.op)
        number = self._id(writer, assignment)
        self._inside[step.op][place] = writer.constant(number) if isinstance(number, int) else number
        return True

    def alternate_l0_halves(self) -> None:
        """Left alone, a product drains M before it ends. With shared flags, the next one loads the other half of L0."""
        users = [op for op in self.nesting.block if any(value.space == "L0C" for value in op.group("c"))]
        if any(op.name.startswith(("Conv", "matmul", "mix_")) for op in self.nesting.block):
            return
        if not users or not all(op.name in PRODUCTS and _fits_half(op) for op in users):
            return
        for half in (0, 1):
            self._prime(users[0], _L0_PAIR, half, None)
        for op in users:
            block, writer = self.nesting.block[op], self.before(op)
            siblings = [other for other in users if self.nesting.block[other] is block]
            iteration = writer.constant(siblings.index(op))
            if len(siblings) % 2 and self.nesting.loops(block):
                iteration = writer.binary("addi", self._counters.turn(block, 2), iteration)
            self._inside[op] |= {_ITERATION: iteration, **{p: writer.constant(half) for half, p in enumerate(_HALVES)}}

    def finish(self) -> None:
        for op, given in self._inside.items():
            if given:
                unused = self.before(op).constant(UNUSED)
                op.operands = [*op.operands, *(given.get(place, unused) for place in range(7))]
                op.roles = [*op.roles, *["sync_related_args"] * 7]
        for op in filter(is_fence, self.nesting.block):
            self.barrier(self.before(op), "ALL")
            self.barrier(self.after(op), "ALL")
        for block in all_blocks(self._body):
            block.ops = [new for op in block.ops for new in (*self._before.get(op, ()), op, *self._after.get(op, ()))]
        self.barrier(Writer(self._body.ops[-1].site, self._closing), "ALL")
        self._body.ops[-1:-1] = self._closing
        self._body.ops[:0] = self._opening


def _flag(writer: Writer, name: str, pair: Pair, number: Value | int) -> None:
    attributes = {"set_pipe": f"PIPE_{pair[0]}", "wait_pipe": f"PIPE_{pair[1]}", "hidden": True}
    if isinstance(number, int):
        writer.do(name, static_event_id=f"EVENT_ID{number}", **attributes)
    else:
        writer.do(name, [number], ["dynamic_event_id"], **attributes)


def _fits_half(product: Op) -> bool:
    """Whether a slice of K, a fractal deep, fits in half of L0A and of L0B."""
    for role, across in (("a", 0), ("b", 1)):
        kind = product.group(role)[0].type
        if not isinstance(kind, BufferType) or len(kind.shape) < 4 or product.group("sync_related_args"):
            return False
        strips, fractals, rows, columns = (size or L0_BYTES for size in kind.shape[-4:])
        extent = (fractals * rows, strips * columns)[across ^ bool(product.attributes.get(f"{role}_transpose"))]
        if extent * max(32, 2 * kind.dtype.bits) > L0_BYTES // 2:
            return False
    return True


def _enable_unit_flags(nesting: Nesting) -> bool:
    """Only products and `fixpipe` know the handshake, so any other use of L0C rules it out."""
    users = [op for op in nesting.block if op.roles and any(value.space == "L0C" for value in op.operands)]
    if not all(op.name in (*PRODUCTS, "fixpipe") for op in users):
        return False
    for op in users:
        op.attributes = {**op.attributes, "unit_flag_mode": ("ENABLED_AS_NEEDED",)}
    return True
