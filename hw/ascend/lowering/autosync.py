"""AutoSync: writes the flags and barriers that order a stream's pipes.

They are all `hidden`: a kernel's author did not write them, so gets no notes about them.
"""

from collections import defaultdict
from collections.abc import Sequence

from tiletick.hw.ascend.a2.isa.cube import L0_BYTES, UNUSED
from tiletick.hw.ascend.a2.isa.mmad import Mmad
from tiletick.hw.ascend.a2.isa.sync import PipeBarrier, SetFlag, WaitFlag
from tiletick.hw.ascend.chip import ALL, FLAG
from tiletick.hw.ascend.lowering.autosync_edges import Edge, EdgeFinder, Pair
from tiletick.hw.ascend.lowering.autosync_ids import Assignment, assign_ids
from tiletick.hw.ascend.lowering.counters import Turn, turn
from tiletick.hw.ascend.lowering.options import Options
from tiletick.hw.ascend.lowering.pipes import PipeRoles
from tiletick.hw.ascend.lowering.points_to import PointsTo
from tiletick.hw.ascend.ops import AscendOp, MatrixProduct, UnitFlagOp
from tiletick.sim.dtypes import I32
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir import arith
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.flag_placement import FlagPoints, Point
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.ssa import Nesting
from tiletick.sim.ir.values import Value
from tiletick.sim.machine.hardware import Hardware

# A product handles some flags itself. These are their places among its `sync_related_args`.
_WAITED_INSIDE = {("MTE2", "MTE1", "a"): 0, ("MTE2", "MTE1", "b"): 1}
_SET_INSIDE = {("MTE1", "MTE2", "a"): 2, ("MTE1", "MTE2", "b"): 3}
_ITERATION, _HALVES, _PLACES = 4, (5, 6), 7
_L0_PAIR = ("M", "MTE1")
_L0_IDS = (0, 1)
"""One for each half of L0A and L0B."""


def synchronise(body: Block, points_to: PointsTo, hardware: Hardware, options: Options) -> None:
    if options.autosync == "off":
        return
    sync = _SyncWriter(body, hardware)
    if options.autosync == "barrier_all":
        for op in sync.instructions:
            if points_to.accesses(op, hardware):
                _barrier(sync.at(Point(op)), ALL)
    else:
        handshake = options.unit_flag and _enable_unit_flags(sync.instructions)
        finder = EdgeFinder(points_to, sync.nesting, hardware, "L0C" if handshake else None, options.inter_no_alias)
        finder.visit(body)
        sync.order(finder.edges)
        if options.multibuffer:
            sync.alternate_l0_halves()
    sync.finish()
    after_pass("autosync", body)


class _SyncWriter:
    def __init__(self, body: Block, hardware: Hardware) -> None:
        # Turns move to the start of their block later, so they add nothing to the distance between two ops.
        self.nesting = Nesting(body, ignored=(Turn,))
        self.instructions = [op for op in self.nesting.block if isinstance(op, AscendOp)]
        self._body, self._hardware = body, hardware
        self._before: dict[Op, list[Op]] = defaultdict(list)
        self._after: dict[Op, list[Op]] = defaultdict(list)
        self._inside: dict[Mmad, dict[int, Value]] = defaultdict(dict)
        self._opening: list[Op] = []
        self._closing: list[Op] = []

    def at(self, point: Point[Op], site: Site | None = None) -> OpBuilder:
        return OpBuilder(site or point.op.site, (self._after if point.after else self._before)[point.op])

    def order(self, edges: list[Edge]) -> None:
        by_pair: dict[Pair, list[Edge]] = defaultdict(list)
        for edge in edges:
            by_pair[edge.source, edge.target].append(edge)
        for (source, target), members in by_pair.items():
            if source == target:
                for edge in members:
                    _barrier(self.at(edge.points.wait_at), target)
                continue
            if not (free := self._free_ids((source, target))):
                message = f"no flag id is left to order {target} after {source}; try autosync='barrier_all'"
                raise InputError(message, members[0].points.wait_at.op.site)
            for assignment in assign_ids(members, free, self.nesting):
                self._write(assignment)

    def _free_ids(self, pair: Pair) -> list[int]:
        rule, pipes = self._hardware.flag_rule(FLAG), PipeRoles.of(self._hardware)
        taken = {number for source, target, number in rule.reserved if (source, target) == pair}
        if pipes.scalar in pair or pair[0] == pipes.vector:
            taken |= {number for number, _ in rule.library_ids[:1]}  # templates use it inside an op
        if set(pair) == set(_L0_PAIR):
            taken.update(_L0_IDS)
        for op in self.instructions:
            if isinstance(op, SetFlag) and (op.source, op.target) == pair:
                if op.static_id is None:
                    return []
                taken.add(op.static_id)
        return [number for number in range(rule.ids or 0) if number not in taken]

    def _write(self, assignment: Assignment) -> None:
        edge, first, primed_at = assignment
        pair, (set_at, wait_at) = (edge.source, edge.target), edge.points
        if edge.stalls:
            _flag(self.at(set_at), SetFlag, pair, first)
            _flag(self.at(wait_at), WaitFlag, pair, first)
            return
        self._write_end(WaitFlag, wait_at, _WAITED_INSIDE.get((*pair, edge.wait_role)), assignment)
        self._write_end(SetFlag, set_at, _SET_INSIDE.get((*pair, edge.set_role)), assignment)
        for number in range(first, first + edge.distance):
            self._prime(pair, number, primed_at, wait_at.op.site)

    def _write_end(self, kind: type[Op], point: Point[Op], place: int | None, assignment: Assignment) -> None:
        """A product that has a free `place` for the flag gets its id, and sets it or waits for it itself."""
        op, edge = point.op, assignment.edge
        if isinstance(op, Mmad) and place is not None and place not in self._inside[op] and not op.sync_related_args:
            code = self.at(Point(op))
            self._inside[op][place] = code.value(_id(code, assignment), I32)
        else:
            code = self.at(point)
            _flag(code, kind, (edge.source, edge.target), _id(code, assignment))

    def _prime(self, pair: Pair, number: int, points: FlagPoints[Op] | None, site: Site) -> None:
        _flag(self.at(points.set_at, site) if points else OpBuilder(site, self._opening), SetFlag, pair, number)
        _flag(self.at(points.wait_at, site) if points else OpBuilder(site, self._closing), WaitFlag, pair, number)

    def alternate_l0_halves(self) -> None:
        """Left alone, a product drains M before it ends. With shared flags, the next one loads the other half of L0."""
        users = [op for op in self.instructions if isinstance(op, MatrixProduct)]
        products = [op for op in users if isinstance(op, Mmad) and _fits_half(op)]
        if not products or len(products) < len(users):
            return
        for number in _L0_IDS:
            self._prime(_L0_PAIR, number, None, products[0].site)
        by_block: dict[Block, list[Mmad]] = defaultdict(list)
        for op in products:
            by_block[self.nesting.block[op]].append(op)
        for block, siblings in by_block.items():
            for position, op in enumerate(siblings):
                code = self.at(Point(op))
                iteration = code.constant(position, I32)
                if len(siblings) % 2 and self.nesting.loops(block):
                    iteration = code.binary(arith.AddI, turn(code, 2), iteration)
                ids = {place: code.constant(number, I32) for place, number in zip(_HALVES, _L0_IDS)}
                self._inside[op] |= {_ITERATION: iteration, **ids}

    def finish(self) -> None:
        for product, given in self._inside.items():
            if given:
                unused = self.at(Point(product)).constant(UNUSED, I32)
                product.sync_related_args = [given.get(place, unused) for place in range(_PLACES)]
        for op in self.instructions:
            if op.is_fence:
                _barrier(self.at(Point(op)), ALL)
                _barrier(self.at(Point(op, after=True)), ALL)
        for block in self.nesting.around:
            block.ops = [new for op in block.ops for new in (*self._before.get(op, ()), op, *self._after.get(op, ()))]
        _barrier(OpBuilder(self._body.ops[-1].site, self._closing), ALL)
        self._body.ops[-1:-1] = self._closing
        self._body.ops[:0] = self._opening


def _id(code: OpBuilder, assignment: Assignment) -> Index:
    first, distance = assignment.first_id, assignment.edge.distance
    return code.binary(arith.AddI, turn(code, distance), first) if distance > 1 else first


def _barrier(code: OpBuilder, pipe: str) -> None:
    code.create(PipeBarrier, pipe=f"PIPE_{pipe}", hidden=True)


def _flag(code: OpBuilder, kind: type[Op], pair: Pair, number: Index) -> None:
    source, target = pair
    attributes = {"set_pipe": f"PIPE_{source}", "wait_pipe": f"PIPE_{target}", "hidden": True}
    if isinstance(number, int):
        code.create(kind, static_event_id=f"EVENT_ID{number}", **attributes)
    else:
        code.create(kind, {"dynamic_event_id": number}, **attributes)


def _fits_half(product: Mmad) -> bool:
    """Whether a slice of K, a fractal deep, fits in half of L0A and of L0B."""
    if product.sync_related_args:
        return False
    for matrix, k_runs_down in ((product.a, product.a_transpose), (product.b, not product.b_transpose)):
        if len(matrix.sizes) < 4:
            return False
        strips, fractals, rows, columns = (size or L0_BYTES for size in matrix.sizes[-4:])
        across = strips * columns if k_runs_down else fractals * rows
        if across * max(32, 2 * matrix.dtype.bits) > L0_BYTES // 2:
            return False
    return True


def _enable_unit_flags(instructions: Sequence[AscendOp]) -> bool:
    """Only products and `fixpipe` know the handshake, so any other use of L0C rules it out."""
    users = [op for op in instructions if any(value.space == "L0C" for value in op.operands)]
    able = [op for op in users if isinstance(op, UnitFlagOp)]
    if len(able) < len(users):
        return False
    for op in able:
        op.unit_flag_mode = ("ENABLED_AS_NEEDED",)
    return True
