"""The steps into which the cube's macro ops expand: L1 to L0A and L0B on MTE1, then a product on M.

The order of the steps and of their hidden flags follows the vendor's library (`Template/lib/Cube/LocalMmad.cpp`).
"""

from collections.abc import Sequence
from typing import NamedTuple

from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.hw.ascend.a2.isa.fractal import SIDE
from tiletick.hw.ascend.a2.isa.operands import BLOCK, touch
from tiletick.hw.ascend.chip import FLAG
from tiletick.hw.ascend.ops import MatrixProduct
from tiletick.sim.dtypes import DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode
from tiletick.sim.ir.layout import Allocation, Pattern, View
from tiletick.sim.machine.instruction import Access, Flag, Instruction, access
from tiletick.sim.sizes import round_up

UNUSED = -1
L0_BYTES = 64 << 10
"""Of L0A and of L0B, as the library assumes."""
_FRACTALS_WITHOUT_BARRIER = 10


class Events(NamedTuple):
    """The flag ids that the sync passes hand to the op."""

    a_loaded: int = UNUSED
    b_loaded: int = UNUSED
    a_free: int = UNUSED
    b_free: int = UNUSED
    ping_free: int = UNUSED
    pong_free: int = UNUSED


class Slice(NamedTuple):
    """One product: as much of K as fits in L0A and L0B."""

    a: View
    b: View
    c: View
    m: int
    k: int
    n: int
    half: int
    accumulates: bool
    bias: View | None = None


def slice_depth(widest: int, dtype: DType, unit: int) -> tuple[int, int]:
    """The K of a slice, a multiple of `unit`, and into how many parts L0A and L0B are divided."""
    for parts in (2, 1):
        if depth := L0_BYTES // parts * 8 // dtype.bits // max(widest, 1) // unit * unit:
            return depth, parts
    raise InputError(f"{widest} rows or columns do not fit L0A and L0B even {unit} deep; the library would trap")


class CubeOp(MatrixProduct, A2Op):
    a_transpose = Attribute(False)
    b_transpose = Attribute(False)
    enable_HF32 = Attribute(False)
    ping_pong_signal = Attribute(False)
    """It has the operand of that name, which compiler 2.1.0 adds."""


class Cube:
    def __init__(self, op: CubeOp, context: Context) -> None:
        self._op, self._context = op, context
        # The template that takes a `ping_pong_signal` uses the library's own id to start a product.
        self._ready = context.library_id if op.ping_pong_signal else None
        self._halves: dict[tuple[str, int, int], Allocation] = {}

    def set(self, source: str, target: str, event: int) -> list[Instruction]:
        flag = Flag(FLAG, event, source, target)
        return [] if event == UNUSED else [self._context.set_flag(self._op.site, flag, hidden=True)]

    def wait(self, source: str, target: str, event: int) -> list[Instruction]:
        flag = Flag(FLAG, event, source, target)
        return [] if event == UNUSED else [self._context.wait_flag(self._op.site, flag, hidden=True)]

    def expand(self, slices: Sequence[Slice], events: Events) -> list[Instruction]:
        if not slices:
            waits = self.wait("MTE2", "MTE1", events.a_loaded) + self.wait("MTE2", "MTE1", events.b_loaded)
            return waits + self.set("MTE1", "MTE2", events.a_free) + self.set("MTE1", "MTE2", events.b_free)
        given = events.ping_free, events.pong_free
        own = [half for half in (0, 1) if given[half] == UNUSED]
        steps = [step for half in own for step in self.set("M", "MTE1", half)]
        for number, piece in enumerate(slices):
            first = events if number == 0 else Events()
            last = events if number == len(slices) - 1 else Events()
            guard = piece.half if piece.half in own else given[piece.half]
            steps += self._slice(piece, guard, Events(first.a_loaded, first.b_loaded, last.a_free, last.b_free))
        return steps + [step for half in own for step in self.wait("M", "MTE1", half)]

    def _slice(self, piece: Slice, guard: int, events: Events) -> list[Instruction]:
        op, costs, dtype = self._op, self._context.costs, piece.a.dtype
        steps = self.wait("M", "MTE1", guard)
        accesses = []
        sides = (
            ("L0A", piece.a, piece.m, op.a_transpose, events.a_loaded, events.a_free),
            ("L0B", piece.b, piece.n, op.b_transpose, events.b_loaded, events.b_free),
        )
        for space, source, across, transposed, loaded, free in sides:
            size = round_up(across, SIDE) * round_up(piece.k * dtype.bits // 8, BLOCK)
            cost = costs.load_l0(space, size, dtype, transposed=bool(transposed))
            staged = self._staged(space, piece.half, size)
            steps += self.wait("MTE2", "MTE1", loaded)
            steps.append(Instruction(f"load_{space}", op.site, "MTE1", cost, [touch(op, source, Mode.READ), staged]))
            steps += self.set("MTE1", "MTE2", free)
            accesses.append(staged._replace(mode=Mode.READ))
        if piece.bias:
            cost = costs.load_l0("BT", piece.bias.layout.nbytes, piece.bias.dtype)
            steps.append(Instruction("load_bias", op.site, "MTE1", cost, [touch(op, piece.bias, Mode.READ)]))
        ready = guard if self._ready is None else self._ready
        steps += self.set("MTE1", "M", ready) + self.wait("MTE1", "M", ready)
        if piece.accumulates:
            accesses.append(access(piece.c, Mode.READ))
        accesses.append(touch(op, piece.c, Mode.WRITE))
        cost = costs.mmad(piece.m, piece.k, piece.n, dtype, hf32=bool(op.enable_HF32))
        steps.append(Instruction(op.name, op.site, "M", cost, accesses))
        if piece.m // SIDE * piece.n // SIDE < _FRACTALS_WITHOUT_BARRIER:
            steps.append(self._context.barrier(op.site, "M", hidden=True))
        return steps + self.set("M", "MTE1", guard)

    def _staged(self, space: str, half: int, size: int) -> Access:
        """A write to L0A or L0B, which never show in the IR."""
        room = L0_BYTES // 2 if size <= L0_BYTES // 2 else L0_BYTES
        fresh = Allocation(f"{space} {('ping', 'pong')[half]}", space, space, half * room, room, self._op.site)
        buffer = self._halves.setdefault((space, half, room), fresh)
        return Access(buffer, buffer.address, Pattern(size), Mode.WRITE)
