"""How a transfer to or from global memory breaks into instructions, bursts and requests."""

from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple

from tiletick.hw.ascend.a2.costs.banks import BLOCK
from tiletick.hw.ascend.a2.costs.l2 import SECTOR
from tiletick.hw.ascend.a2.costs.tiles import Tile, flatten
from tiletick.sim.sizes import ceil_div

LINE = 512
"""The most that one request to L2 carries."""
MOST_BURSTS = 4095
MOST_ND2NZ_PITCH = 65535
SAMPLED_BURSTS = 16


class Bursts(NamedTuple):
    instructions: int
    requests: int
    by_scalar: bool = False
    """No DMA instruction can do it, so the scalar unit moves each element."""
    note: str = ""
    head: int = 0
    """Elements at the start of each burst that the scalar unit moves, since they lie before a block boundary in UB."""
    bursts: int = 0


def bursts(far: Tile, near: Tile | None, *, by_rows: bool) -> Bursts:
    """`far` is the side in global memory. `near` is the side in UB, if that is where the other end is."""
    head = 0
    if near is not None and near.shape == far.shape:
        far, near = flatten([far, near])
        element_wise = far.strides[-1] != 1 and near.strides[-1] == 1
        head = -near.address % BLOCK * 8 // near.bits if far.bits >= 8 else 0
        only_heads = head and (near.strides[-1] != 1 or near.shape[-1] <= head)
        if far.bits >= 8 and (element_wise or only_heads or not near._replace(address=0).aligned):
            return Bursts(1, far.size, by_scalar=True, note="scalar loop")
        contiguous = far.strides[-1] == near.strides[-1] == 1
        if head:
            far = far.part(len(far.shape) - 1, head, far.shape[-1] - head)
    else:
        if not by_rows:
            [far] = flatten([far])
        contiguous = far.strides[-1] == 1 or far.shape[-1] == 1
    shape, strides = (far.shape, far.strides) if contiguous else ((*far.shape, 1), (*far.strides, 1))
    length, count = ceil_div(shape[-1] * far.bits, 8), prod(shape[:-1])
    longest = max(shape[:-1], default=1)
    pitch = abs(strides[-2]) * far.bits // 8 if count > 1 else 0
    instructions = count // longest * ceil_div(longest, MOST_BURSTS)
    if by_rows and count > 1 and strides[-2] >= MOST_ND2NZ_PITCH:
        instructions = count
    sampled = min(count, SAMPLED_BURSTS, LINE // gcd(LINE, pitch))
    each = sum(requests((far.address + row * pitch) % LINE, length) for row in range(sampled)) / sampled
    note = ""
    if each * count > 1.5 * length * count / LINE + 4:
        note = "misaligned rows" if length > SECTOR and (far.address % BLOCK or pitch % BLOCK) else "short bursts"
    return Bursts(instructions, round(each * count), False, note, head, count)


@lru_cache(maxsize=1 << 12)
def requests(start: int, length: int) -> int:
    """A request is 1, 2 or 4 sectors of one line, or part of one sector. Off a block boundary, only the last kind."""
    if start % BLOCK:
        return (start + length - 1) // SECTOR - start // SECTOR + 1
    head = min(length, -start % LINE)
    lines, tail = divmod(length - head, LINE)
    return lines + sum((piece // SECTOR).bit_count() + (piece % SECTOR > 0) for piece in (head, tail))
