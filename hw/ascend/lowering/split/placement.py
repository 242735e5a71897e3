"""Decides what the cube core does: the dots, and the loads and stores next to them that its own pipes can do.

Scalars and control flow belong to neither kind of core. Each computes those that it needs.
"""

from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias, TypeGuard

from tiletick.hw.ascend.chip import CUBE, VECTOR
from tiletick.hw.ascend.lowering.counters import Turn
from tiletick.hw.ascend.lowering.grid import is_volatile
from tiletick.hw.ascend.lowering.points_to import MemoryObject, Place, PointsTo
from tiletick.hw.ascend.lowering.selection.cube import RELUS, fits_cube
from tiletick.hw.ascend.lowering.split.accumulators import keep_in_l0c
from tiletick.hw.ascend.lowering.split.channels import Channels
from tiletick.hw.ascend.lowering.split.ops import Receive, Send, StashOp
from tiletick.hw.ascend.lowering.split.slicing import Slice, Whole
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp
from tiletick.sim.ir.control import ControlOp, ForOp, IfOp, YieldOp
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.addresses import BlockAtomic, BlockLoad, BlockOp, BlockStore
from tiletick.sim.tile.dots import is_zero
from tiletick.sim.tile.memory_ops import Access, Alloc, Load, Read
from tiletick.sim.tile.program_ops import Barrier, CoreBarrier, CoreFlag, CoreSet, CoreWait, Hint
from tiletick.sim.tile.value_ops import Dot, Transpose

_AnyAccess: TypeAlias = Access | BlockOp
_LOADS = (Load, BlockLoad)
_WITHOUT_EFFECT = (ControlOp, *_LOADS, Read, Alloc, Hint, StashOp, Turn)


def cores_of(op: Op) -> list[str]:
    """The kinds of core that must run an op of a placed program, even if nothing uses its results."""
    if op.pure or (isinstance(op, _WITHOUT_EFFECT) and not is_volatile(op)):
        return []
    match op:
        case Barrier() | CoreBarrier():
            return [CUBE, VECTOR]
        case CoreSet():
            return [op.sender]
        case CoreWait():
            return [op.receiver]
        case Send():
            return [op.channel.sender]
        case Receive():
            return [op.channel.receiver]
    return [op.core or VECTOR]


class CorePlacement:
    def __init__(self, body: Block, places: Sequence[Place | None], channels: Channels) -> None:
        """Rewrites the program so that no tile is made on one kind of core and used on the other.

        An op's `core` is the author's wish until then. Afterwards an effect has it only if the cube core runs it.
        """
        self._body, self._channels = body, channels
        self.on_cube = keep_in_l0c(self._body)
        """The tiles that only the cube core has."""
        self._points_to = PointsTo(body, places)
        self._nesting, self._def_use = self._points_to.nesting, self._points_to.def_use
        self._users = self._def_use.users  # before any channel is added
        ops = list(self._nesting.block)
        self._accesses = [op for op in ops if isinstance(op, _AnyAccess)]
        stores = [op for op in self._accesses if not isinstance(op, _LOADS)]
        self._written = {memory for op in stores for memory in self._reached(op)} - self._tables()
        self._by_hand = any(isinstance(op, CoreFlag) for op in ops)
        self._cube_accesses = set(filter(self._suits_cube, self._accesses))
        self._keep_each_memory_on_one_side()
        effects = [op for op in ops if cores_of(op)]
        self.independent = self._are_independent(effects) and not any(isinstance(op, Alloc) for op in ops)
        """Whether the vector cores' effects can happen in any order."""
        self._connect(ops)
        for op in effects:
            op.core = CUBE if op in self._cube_accesses else None
        after_pass("place-on-cores", self._body)

    def makes_vector_scalar(self, op: Op) -> bool:
        """Whether the op gives a scalar that the cube core could not work out for itself."""
        if op.regions or not op.results or op.results[0].shape or isinstance(op, (Alloc, Turn)):
            return False
        if isinstance(op, Load):
            changes = not self._written.isdisjoint(self._reached(op)) and not self._by_hand
            return changes or op.pointer.space != GLOBAL or op.volatile
        return not op.pure or any(operand.shape for operand in op.operands)

    def scalars_to_cube(self) -> list[Value]:
        """Those that the vector cores make and the cube core needs."""
        ops = list(self._body.walk())
        foreign = {value: Value(value.type) for op in ops if self.makes_vector_scalar(op) for value in op.results}
        if not foreign:
            return []
        needed = Slice(Whole(self._body), [op for op in ops if CUBE in cores_of(op)], foreign).wanted
        return [value for value, stand_in in foreign.items() if stand_in in needed]

    # Which accesses the cube core makes

    def _reached(self, access: _AnyAccess) -> list[MemoryObject]:
        return self._points_to.of(access.pointer)

    def _tables(self) -> set[MemoryObject]:
        """The arguments that only scalar loads name. A pointer made from an address is taken not to lead into one."""
        named = [op for op in self._accesses if not self._points_to.is_resolved(op.pointer)]
        looked_up = {memory for op in named if isinstance(op, Load) for memory in self._reached(op)}
        return looked_up - {memory for op in named if not isinstance(op, Load) for memory in self._reached(op)}

    def _is_used(self, op: Op) -> bool:
        return any(self._users[result] for result in op.results)

    def _suits_cube(self, op: _AnyAccess) -> bool:
        if op.core == VECTOR:
            return False
        if isinstance(op, BlockLoad):
            pads_with_zeros = op.other is None or is_zero(op.other, self._def_use.makers)
            return CUBE in self._readers(op) and not op.volatile and pads_with_zeros and fits_cube(op)
        if isinstance(op, (BlockStore, BlockAtomic)) and not self._is_used(op):
            return self._epilogue(op.value) is not None and fits_cube(op)
        return False

    def _readers(self, maker: Op) -> set[str]:
        """The kinds of core that read an op's result, seen through transposes. The cube core reads matrices in L1."""
        [value], readers = maker.results, set()
        for op in self._users[value]:
            if _swaps_last_axes(op):
                readers |= self._readers(op)
            elif isinstance(op, Dot):
                reads = ((CUBE, op.a), (CUBE, op.b), (VECTOR, op.accumulator))
                readers |= {core for core, operand in reads if operand is value}
            elif not isinstance(op, Hint):
                readers.add(VECTOR)
        return readers

    def _epilogue(self, value: Value) -> list[ArithOp] | None:
        """The ReLU and narrowing that make the value from a sum in L0C, if `fixpipe` can do all of it."""
        chain: list[ArithOp] = []
        op = self._def_use.makers.get(value)
        if isinstance(op, arith.TruncF) and self._may_fuse(op):
            if value.dtype.bits != 16:
                return None
            chain.append(op)
            value = op.source
        op = self._def_use.makers.get(value)
        if isinstance(op, RELUS) and self._may_fuse(op):
            if not is_zero(op.rhs, self._def_use.makers) or op.lhs.shape != value.shape:
                return None
            chain.append(op)
            value = op.lhs
        return chain if value in self.on_cube else None

    def _may_fuse(self, op: ArithOp) -> bool:
        return len(self._users[op.result]) == 1 and op.core != VECTOR

    def _keep_each_memory_on_one_side(self) -> None:
        """Nothing orders one kind of core's stores against the other's accesses, unless the author's flags do."""
        while not self._by_hand:
            by_vector = [
                op
                for op in self._accesses
                if op not in self._cube_accesses or (isinstance(op, _LOADS) and VECTOR in self._readers(op))
            ]
            shared = self._written.intersection(memory for op in by_vector for memory in self._reached(op))
            moved = {op for op in self._cube_accesses if not shared.isdisjoint(self._reached(op))}
            if not moved:
                return
            self._cube_accesses -= moved

    def _are_independent(self, effects: Sequence[Op]) -> bool:
        """Whether each is a store, and is the only access to its buffer."""
        counts = Counter(memory for op in self._accesses for memory in self._reached(op))
        stores = (isinstance(op, _AnyAccess) and not isinstance(op, _LOADS) and not self._is_used(op) for op in effects)
        return all(stores) and all(counts[memory] == 1 for memory in self._written)

    # Channels

    def _connect(self, ops: Sequence[Op]) -> None:
        sums = [value for value in self._nesting.home if value in self.on_cube]
        cube_ops: set[Op] = {op for op in ops if isinstance(op, Dot) or op in self._cube_accesses}
        for op in ops:
            if isinstance(op, (BlockStore, BlockAtomic)) and op in self._cube_accesses:
                chain = self._epilogue(op.value) or []
                cube_ops.update(chain)
                self.on_cube.update(link.result for link in chain)
            elif isinstance(op, Dot):
                op.a = self._in_l1(op.a, op)
                op.b = self._in_l1(op.b, op)
        for value in sums:
            for user in self._users[value]:
                if user not in cube_ops and not isinstance(user, Hint):
                    self._send_sum(value, user)

    def _send(self, value: Value, sender: str) -> Value:
        return self._channels.add(value, sender, self._nesting, self._def_use)

    def _send_sum(self, value: Value, user: Op) -> None:
        """Gives the user the vector cores' copy of a sum, except where it passes the sum on in L0C."""

        def needed(operand: Value, taker: Value | None = None) -> Value:
            return self._send(value, CUBE) if operand is value and taker not in self.on_cube else operand

        parent = self._nesting.parent(user)
        if isinstance(user, ForOp):
            user.initial = list(map(needed, user.initial, user.results))
        elif isinstance(user, YieldOp) and isinstance(parent, (ForOp, IfOp)):
            user.passed = list(map(needed, user.passed, parent.results))
        else:
            user.operands = list(map(needed, user.operands))

    def _in_l1(self, value: Value, user: Dot) -> Value:
        """The value as the cube core has it. What it cannot load itself, the vector cores send."""
        maker = self._def_use.makers.get(value)
        source = maker.source if _swaps_last_axes(maker) else value
        if self._def_use.makers.get(source) in self._cube_accesses:
            return value
        if source in self.on_cube:
            source = self._send(source, CUBE)
        received = self._send(source, VECTOR)
        self.on_cube.add(received)
        if not _swaps_last_axes(maker):
            return received
        # The cube core transposes for free, on the way into L0.
        ops, swapped = self._nesting.block[user].ops, Value(value.type, value.name)
        ops.insert(ops.index(user), Transpose.build(maker.site, [received], [swapped], **maker.attributes))
        self.on_cube.add(swapped)
        return swapped


def _swaps_last_axes(op: Op | None) -> TypeGuard[Transpose]:
    return isinstance(op, Transpose) and tuple(op.permutation) in ((1, 0), (0, 2, 1))
