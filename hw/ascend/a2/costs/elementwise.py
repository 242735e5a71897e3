"""Templates for the ops that work element by element."""

from typing import NamedTuple

from tiletick.hw.ascend.a2.costs.banks import BLOCK, BLOCKS_PER_REPEAT
from tiletick.hw.ascend.a2.costs.tiles import Tile, flatten
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine
from tiletick.sim.dtypes import F16, F32, I16
from tiletick.sim.sizes import ceil_div, round_up

TRANSPOSED_BYTES = 512
"""What one repeat of the transposing instruction moves."""

# The compiler expands these before final IR, so what a hand-written one would run is our guess at that expansion.
POLYNOMIAL = ("vmul", "vadd") * 5
TANH = ("vmax", "vmax", "vmul", "vexp", "vadd", "vadd", "vdiv")
SINE = ("vmul", "vconv", "vmul", "vadd", *POLYNOMIAL, "vmul")
ERF = ("vmax", "vmax", "vmul", *POLYNOMIAL, *POLYNOMIAL, "vdiv")
MODULO = ("vdiv", "vconv", "vmul", "vadd")
POWER = ("vmax", "vln", "vmul", "vexp")


class OneInstruction(NamedTuple):
    """The template of an op that the hardware has an instruction for."""

    instruction: str
    """The one whose figures under `vector` it has."""
    scalar_operation: str = "alu"
    """The figure under `scalar` for an element, when the scalar unit has to do it."""
    takes_scalar: bool = True
    """The instruction has a form with a scalar operand."""
    needs_scalar: bool = False
    """It has no other form."""
    bitwise: bool = False
    """It does not mind the width of the elements, so it can do 64 bits."""

    def __call__(self, routine: Routine, call: Call) -> None:
        scalars = call.sources.count(None)
        if (self.needs_scalar and not scalars) or (call.target.bits == 64 and not self.bitwise):
            return routine.scalar_loop(call.target.size, len(call.tiles), self.scalar_operation)
        if scalars and not self.takes_scalar:  # it is first copied across a block
            routine.issue("vdup", call.target.bits, 1)
            routine.barrier()
        if not apply(routine, self.instruction, call, self.scalar_operation):
            return None
        in_temp = 0 if self.takes_scalar or self.bitwise else scalars
        columns = [t for t in call.tiles if t.shape[-1] == 1 < call.target.shape[-1] and t.bits in (16, 32)]
        return routine.use_scratch(in_temp * BLOCK + sum(map(spread_bytes, columns)))


class Chain(NamedTuple):
    """The template of an op that is several instructions, each of which needs the result of the one before."""

    steps: tuple[str, ...]

    def __call__(self, routine: Routine, call: Call) -> None:
        routine.chain(call.source.bits, repeats(call.target), *self.steps)


def apply(routine: Routine, instruction: str, call: Call, operation: str = "alu") -> bool:
    """Runs one instruction over a call's operands, with inline broadcasts. False if they are misaligned."""
    operands = [call.target, *(tile.broadcast_to(call.target.shape) for tile in call.tiles)]
    if call.transposed:
        operands = [call.target, *(call.target._replace(address=tile.address, dtype=tile.dtype) for tile in call.tiles)]
    target, *sources = flatten(operands)
    if all(tile.bits == 1 for tile in operands):
        target, *sources = (tile._replace(dtype=I16).dense(ceil_div(target.size, 16)) for tile in operands)
    streamed = [tile for tile in (target, *sources) if tile.strides[-1]]
    if not all(tile.aligned if tile.bits > 1 else tile.address % BLOCK == 0 for tile in streamed):
        if rest := routine.scalar_heads([target, *sources], operation):
            routine.sweep(instruction, *rest)
        return False
    spread = [source if source.strides[-1] else spread_over_blocks(routine, source) for source in sources]
    routine.sweep(instruction, target, *spread)
    return True


def spread_over_blocks(routine: Routine, column: Tile) -> Tile:
    """Copies each value of a broadcast operand across a block, which a repeat then reads with stride 0."""
    rows = column.size // column.shape[-1]
    if rows == 1 or column.strides[-2] > 1:
        # `vbrcb` reads eight neighbours, so values that lie apart go through the scalar unit one by one.
        with routine.repeated(rows):
            routine.on_scalar_unit(routine.figures["scalar.ub_load"])
            routine.issue("vdup", column.bits, 1)
    else:
        routine.issue("vbrcb", column.bits, ceil_div(rows, BLOCKS_PER_REPEAT))
    routine.barrier()
    blocks = column.dense(*column.shape[:-1], 1)
    return blocks._replace(shape=column.shape, strides=(*blocks.strides[:-1], 0))


def spread_bytes(column: Tile) -> int:
    """What `spread_over_blocks` writes. `vbrcb` always writes eight blocks."""
    by_vbrcb = column.rows > 1 and column.strides[-2] == 1
    return (round_up(column.rows, BLOCKS_PER_REPEAT) if by_vbrcb else column.rows) * BLOCK


def exclusive_or(routine: Routine, call: Call) -> None:
    """The hardware has none: it is (a | b) & ~(a & b)."""
    if not apply(routine, "vlogic", call):
        return
    routine.barrier()
    apply(routine, "vlogic", call)
    routine.chain(call.target.bits, repeats(call.target), "vlogic", "vlogic")
    shortest = min(call.target, *call.tiles, key=lambda tile: tile.size)
    routine.use_scratch(call.target.rows * call.target.row_bytes, allocated=shortest.size * shortest.bits // 8)


def cast(routine: Routine, call: Call) -> None:
    source, target = call.source, call.target
    if source.bits == 1:
        # It selects between a block of ones and one of zeros.
        select(routine, call._replace(sources=(source, None, None)), scratch_blocks=2)
    elif source.bits in (16, 32) and target.bits == 8 and not source.is_float:
        _keep_low_bytes(routine, source)
    else:
        apply(routine, "vconv_f32_f16" if (source.dtype, target.dtype) == (F32, F16) else "vconv", call)


def _keep_low_bytes(routine: Routine, source: Tile) -> None:
    """The bytes are transposed, so that the low ones fill whole blocks. Those are packed and transposed back."""
    [rows] = flatten([source])
    padded = rows.size // rows.shape[-1] * rows.strides[-2] if len(rows.shape) > 1 else rows.size
    routine.chain(16, ceil_div(padded * source.bits // 8, TRANSPOSED_BYTES), "vtranspose")
    routine.chain(16, ceil_div(padded, BLOCK), "vcopy")
    routine.chain(16, ceil_div(padded, TRANSPOSED_BYTES), "vtranspose")
    if source.aligned:
        routine.use_scratch(source.rows * source.shape[-1] * source.bits // 8)


def _by_rows(call: Call) -> tuple[int, Call]:
    """The templates that use masks take one axis. Returns how often they are called, and the first call."""
    tiles = [call.target, *call.tiles]
    if any(tile.shape != call.target.shape for tile in tiles):
        return 1, call  # the compiler would carry out the broadcast first
    target, *sources = (tile._replace(shape=tile.shape[-1:], strides=tile.strides[-1:]) for tile in flatten(tiles))
    row = call._replace(sources=tuple(source and sources.pop(0) for source in call.sources), outputs=(target,))
    return call.target.size // target.size, row


def compare(routine: Routine, call: Call, mode: str) -> None:
    source = call.source
    if not source.is_float and not (source.bits == 32 and mode in ("eq", "ne")):
        routine.scalar_loop(call.target.size, len(call.tiles))
        return
    if call.target.size % call.target.per_block:
        routine.stall("vector.vcmp.partial_block")
    rows, row = _by_rows(call)
    if rows > 1 and all(tile.aligned for tile in (call.target, *call.tiles)):
        routine.issue("vcmp", source.bits, repeats(row.source), times=rows)
    else:
        apply(routine, "vcmp", call)
    if not source.is_float and mode == "ne":
        routine.chain(16, repeats(call.target), "vlogic")


def select(routine: Routine, call: Call, scratch_blocks: int | None = None) -> None:
    """The scalar unit hands over the mask's address, and scalar choices are first written to a block."""
    rows, row = _by_rows(call)
    target, scalars = row.target, call.sources[1:].count(None)
    if not all(tile.aligned for tile in (call.target, *call.tiles) if tile.bits > 1) or call.source.address % BLOCK:
        apply(routine, "vsel", call)
        return
    with routine.repeated(rows):
        for _ in range(scalars):
            routine.issue("vdup", target.bits, 1)
        if call.source.bits > 1:
            widening = ("vconv", "vmul") if target.bits == 64 else ()
            routine.chain(16, ceil_div(target.size, 128), "vconv")
            routine.chain(32, ceil_div(target.size, 64), *widening)
            routine.chain(16, ceil_div(target.size, 128), "vcmp")
        routine.on_scalar_unit(routine.figures["scalar.ub_store"])
        apply(routine, "vsel", row)
    if target.bits < 64:
        routine.use_scratch(BLOCK * (scratch_blocks or 1 + scalars))
    elif call.source.bits == 8 and not scalars:
        routine.use_scratch(6 * call.target.shape[-1])  # the condition as 32-bit and as 16-bit numbers


def modulo(routine: Routine, call: Call) -> None:
    if not call.source.is_float and call.source.bits >= 32:
        return routine.scalar_loop(call.source.size, len(call.tiles), "divide")
    return Chain(MODULO)(routine, call)


def power(routine: Routine, call: Call) -> None:
    source = call.source
    if source.is_float:
        return Chain(POWER)(routine, call)
    if source.bits == 32 and source.aligned:
        routine.use_scratch(8 * source.shape[-1])  # at least a copy of the base and one of the exponent
    # Square and multiply, a round for each bit of the largest exponent. The data decide; we take three.
    return Chain(("vlogic", "vcmp", "vsel", "vmul", "vmul", "vlogic", "vcmax") * 3)(routine, call)


def wide_multiply(routine: Routine, call: Call) -> None:
    routine.scalar_loop(call.target.size, len(call.tiles), "multiply", stores=2)


def extended_multiply(routine: Routine, call: Call) -> None:
    """Both sources are widened to 32 bits through floats. The halves of the products are then picked apart."""
    count = ceil_div(call.target.size, 64)
    routine.chain(32, count, "vconv", "vconv", "vconv", "vmul", "vreducev2", "vreducev2")
    if call.source.aligned:
        routine.use_scratch(3 * round_up(4 * call.target.shape[-1], BLOCK))


def repeats(tile: Tile) -> int:
    return ceil_div(tile.size, tile.per_repeat)
