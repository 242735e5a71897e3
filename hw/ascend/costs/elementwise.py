"""Templates for the ops that work element by element."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tiletick.hw.ascend.costs.banks import BLOCKS_PER_REPEAT
from tiletick.hw.ascend.costs.tiles import Tile, flatten
from tiletick.hw.ascend.costs.vector_unit import Routine
from tiletick.sim.dtypes import F16, F32, I16
from tiletick.sim.sizes import ceil_div


class Call(NamedTuple):
    """One op with its operands. A source that is None is a scalar."""

    name: str
    sources: tuple[Tile | None, ...]
    outputs: tuple[Tile, ...]
    attributes: Mapping[str, Any]

    @property
    def target(self) -> Tile:
        return self.outputs[0]

    @property
    def tiles(self) -> list[Tile]:
        return [source for source in self.sources if source is not None]

    @property
    def source(self) -> Tile:
        return next(iter(self.tiles), self.target)

    def axes(self, attribute: str, default: int = -1) -> list[int]:
        value = self.attributes.get(attribute)
        axes = [value] if isinstance(value, int) else list(value or [default])
        return [axis % len(self.source.shape) for axis in axes]


Template = Callable[[Routine, Call], None]

# The hardware instruction whose timing each op has, and what the scalar unit does for an element when it falls back.
SINGLE_INSTRUCTION = {
    "vadd": ("vadd", "alu"),
    "vsub": ("vadd", "alu"),
    "vmul": ("vmul", "multiply"),
    "vdiv": ("vdiv", "divide"),
    "vmax": ("vmax", "alu"),
    "vmin": ("vmax", "alu"),
    "vand": ("vlogic", "alu"),
    "vor": ("vlogic", "alu"),
    "vnot": ("vlogic", "alu"),
    "vshl": ("vlogic", "alu"),
    "vshr": ("vlogic", "alu"),
    "vabs": ("vmax", "alu"),
    "vrelu": ("vmax", "alu"),
    "vexp": ("vexp", "function"),
    "vln": ("vln", "function"),
    "vsqrt": ("vsqrt", "divide"),
    "vrsqrt": ("vrec", "divide"),
    "vrec": ("vrec", "divide"),
}
BITWISE = ("vand", "vor", "vnot", "vxor")

# The compiler expands these before final IR, so what a hand-written one would run is our guess at that expansion.
POLYNOMIAL = ("vmul", "vadd") * 5
EXPANSIONS = {
    "vtanh": ("vmax", "vmax", "vmul", "vexp", "vadd", "vadd", "vdiv"),
    "vsin": ("vmul", "vconv", "vmul", "vadd", *POLYNOMIAL, "vmul"),
    "vcos": ("vmul", "vconv", "vmul", "vadd", *POLYNOMIAL, "vmul"),
    "verf": ("vmax", "vmax", "vmul", *POLYNOMIAL, *POLYNOMIAL, "vdiv"),
    "vmod": ("vdiv", "vconv", "vmul", "vadd"),
    "vpow": ("vmax", "vln", "vmul", "vexp"),
    "vmulextended": ("vconv", "vconv", "vmul", "vlogic", "vreduce", "vreduce"),
}


def single_instruction(routine: Routine, call: Call) -> None:
    instruction, operation = SINGLE_INSTRUCTION[call.name]
    if call.target.bits == 64 and call.name not in BITWISE:
        return routine.scalar_loop(call.target.size, len(call.tiles), operation)
    has_no_scalar_form = call.name in ("vdiv", "vand", "vor") or (call.name == "vsub" and call.sources[0] is None)
    if None in call.sources and has_no_scalar_form:
        routine.issue("vdup", call.target.bits, 1)
        routine.barrier()
    return apply(routine, instruction, call, operation)


def apply(routine: Routine, instruction: str, call: Call, operation: str = "alu") -> None:
    """Runs one instruction over a call's operands, with inline broadcasts, or on the scalar unit if misaligned."""
    operands = [call.target, *(tile.broadcast_to(call.target.shape) for tile in call.tiles)]
    if call.attributes.get("transpose"):
        operands = [call.target, *(call.target._replace(address=tile.address, dtype=tile.dtype) for tile in call.tiles)]
    target, *sources = flatten(operands)
    if all(tile.bits == 1 for tile in operands):
        target, *sources = (tile._replace(dtype=I16).dense(ceil_div(target.size, 16)) for tile in operands)
    streamed = [tile for tile in (target, *sources) if tile.strides[-1] and tile.bits > 1]
    if not all(tile.aligned for tile in streamed):
        return routine.scalar_loop(target.size, len(sources), operation)
    spread = [source if source.strides[-1] else spread_over_blocks(routine, source) for source in sources]
    return routine.sweep(instruction, target, *spread)


def spread_over_blocks(routine: Routine, column: Tile) -> Tile:
    """Copies each value of a broadcast operand across a block, which a repeat then reads with stride 0."""
    rows = column.size // column.shape[-1]
    if rows == 1:
        routine.on_scalar_unit(routine.figures["scalar.ub_load"])
        routine.issue("vdup", column.bits, 1)
    else:
        routine.issue("vbrcb", column.bits, ceil_div(rows, BLOCKS_PER_REPEAT))
    routine.barrier()
    blocks = column.dense(*column.shape[:-1], 1)
    return blocks._replace(shape=column.shape, strides=(*blocks.strides[:-1], 0))


def exclusive_or(routine: Routine, call: Call) -> None:
    """The hardware has none: it is (a | b) & ~(a & b)."""
    for _ in range(2):
        apply(routine, "vlogic", call)
        routine.barrier()
    routine.chain(call.target.bits, repeats(call.target), "vlogic", "vlogic")


def cast(routine: Routine, call: Call) -> None:
    source, target = call.source, call.target
    if source.bits == 1:
        return select(routine, call._replace(sources=(source, None, None)))
    if source.bits > target.bits > 1 and not source.is_float and not target.is_float and source.bits < 64:
        # Integers are narrowed by moving their low bytes together.
        return routine.chain(16, repeats(source), "vtranspose", "vcopy", "vtranspose")
    return apply(routine, "vconv_f32_f16" if (source.dtype, target.dtype) == (F32, F16) else "vconv", call)


def compare(routine: Routine, call: Call) -> None:
    source = call.source
    equality = str(call.attributes.get("compare_mode", "eq")).lower() in ("eq", "ne")
    if not source.is_float and not (source.bits == 32 and equality):
        return routine.scalar_loop(call.target.size, len(call.tiles))
    if call.target.size % call.target.per_block:
        routine.stall("vector.vcmp.partial_block")
    return apply(routine, "vcmp", call)


def select(routine: Routine, call: Call) -> None:
    """The scalar unit hands over the mask's address, and scalar choices are first written to a block."""
    for source in call.sources[1:]:
        if source is None:
            routine.issue("vdup", call.target.bits, 1)
    if call.source.bits > 1:
        routine.chain(16, repeats(call.source), "vconv", "vcmp")
    routine.on_scalar_unit(routine.figures["scalar.ub_store"])
    apply(routine, "vsel", call)


def expansion(routine: Routine, call: Call) -> None:
    source = call.source
    if call.name == "vmod" and not source.is_float and source.bits >= 32:
        return routine.scalar_loop(source.size, len(call.tiles), "divide")
    steps: tuple[str, ...] = EXPANSIONS[call.name]
    if call.name == "vpow" and not source.is_float:
        # Square and multiply, a round for each bit of the largest exponent. The data decide; we take three.
        steps = ("vlogic", "vcmp", "vsel", "vmul", "vmul", "vlogic", "vcmax") * 3
    return routine.chain(source.bits, repeats(call.target), *steps)


def wide_multiply(routine: Routine, call: Call) -> None:
    routine.scalar_loop(call.target.size, len(call.tiles), "multiply", stores=2)


def repeats(tile: Tile) -> int:
    return ceil_div(tile.size, tile.per_repeat)


TEMPLATES: dict[str, Template] = {
    **dict.fromkeys(SINGLE_INSTRUCTION, single_instruction),
    **dict.fromkeys(EXPANSIONS, expansion),
    "vxor": exclusive_or,
    "vcast": cast,
    "vcmp": compare,
    "vsel": select,
    "vmulext": wide_multiply,
    "vmulextui": wide_multiply,
}
