"""How much of its temp buffer each of the vendor's reduction templates writes."""

from tiletick.hw.ascend.a2.costs.banks import BLOCK, REPEAT
from tiletick.hw.ascend.a2.costs.tiles import Tile
from tiletick.sim.sizes import ceil_div, round_up


def floor_power_of_two(number: int) -> int:
    return 1 << number.bit_length() - 1


def folds_planes_together(planes: int, length: int) -> bool:
    """A reduction along a middle axis goes plane by plane, unless there are more planes than steps."""
    main = floor_power_of_two(length)
    return main.bit_length() - 1 + length - main <= planes


def reduction_scratch(kind: str, source: Tile, target: Tile, axis: int, *, saves_ub: bool) -> tuple[int, int | None]:
    """The bytes written, and what the compiler allocates if that can be less."""
    if source.bits not in (16, 32) or source.address % BLOCK or source.strides[-1] != 1 or source.shape[axis] == 1:
        return 0, None
    is_last = axis == len(source.shape) - 1
    if is_last and source.is_float and kind == "sum" and not source.aligned:
        return _pairwise(source, target), None
    if not source.aligned or not (is_last or target.aligned):
        return 0, None  # the scalar unit does it
    if "with_index" in kind:
        return _with_index(kind, source, is_last), None
    if not is_last:
        return _columns(kind, source, axis), None
    # Of three axes, the template loops over the first if the results are neighbours, and else over the shorter.
    rows = source.rows if target.strides[-2:-1] == (1,) else min(source.shape[-3:-1], default=1)
    if source.is_float and kind in ("sum", "max", "min"):
        return _float_rows(kind, source, rows, saves_ub=saves_ub), None
    # The compiler sizes this from the source, although each row takes whole blocks however short it is.
    allocated = (3 if kind == "xori" else 2) * source.size * source.bits // 8
    return _other_rows(kind, source, rows), allocated


def _pairwise(source: Tile, target: Tile) -> int:
    """Packed rows of 4 or 8 elements are halved into the temp buffer."""
    width = source.shape[-1]
    packed = len(source.shape) == 2 and source.strides[0] == width and target.strides[0] == 1
    return source.size * source.bits // 16 if packed and width in (4, 8) and target.address % BLOCK == 0 else 0


def _float_rows(kind: str, source: Tile, rows: int, *, saves_ub: bool) -> int:
    width = source.shape[-1]
    if width <= source.per_repeat:
        return 0
    if saves_ub:
        return rows * (width // source.per_block) * source.bits // 8  # one element for each block
    if kind != "sum" and len(source.shape) == 1:
        return REPEAT
    return rows * max(floor_power_of_two(width) // 2 * source.bits // 8, REPEAT)


def _other_rows(kind: str, source: Tile, rows: int) -> int:
    """Each row is folded in the temp buffer, and takes one more block for the last steps. A xor needs room too."""
    width = source.shape[-1]
    if width > source.per_repeat:
        folded = xor = REPEAT
    else:
        folded, xor = max(floor_power_of_two(width) * source.bits // 8, BLOCK), source.row_bytes
    return rows * (folded + BLOCK + (xor if kind == "xori" else 0))


def _columns(kind: str, source: Tile, axis: int) -> int:
    """The first round of halving writes the temp buffer, unless it is also the last."""
    rank, length = len(source.shape), source.shape[axis]
    if axis != rank - 2 or source.shape[-1] == 1:
        return 0
    half = floor_power_of_two(length) // 2
    planes = source.shape[-3] if rank > 2 and folds_planes_together(source.shape[-3], length) else 1
    row = source.row_bytes
    if half == 1:
        return planes * row if kind == "xori" else 0
    return (2 if kind == "xori" else 1) * planes * half * row


def _with_index(kind: str, source: Tile, is_last: bool) -> int:
    if not source.is_float or kind.endswith("right") or len(source.shape) > 2:
        return 0
    width = source.shape[-1]
    if is_last:
        return BLOCK if len(source.shape) == 1 or width > source.per_repeat else 0
    # A row of indices, a mask, and the mask's address.
    return round_up(4 * width, BLOCK) + round_up(ceil_div(width, 8), BLOCK) + BLOCK
