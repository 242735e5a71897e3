"""How a tile lies on a partition: a few neighbours in each thread, then lanes, then warps, then round again."""

from dataclasses import dataclass

from tiletick.sim.sizes import ceil_div

REGISTER, LANE, WARP = range(3)
_NEIGHBOURS = 4


def bits(count: int) -> int:
    return max(count - 1, 0).bit_length()


@dataclass(frozen=True)
class Warps:
    count: int
    lanes: int

    def share(self, elements: int) -> int:
        """How many each thread holds. A tile that is too small to go round is held by every warp."""
        return ceil_div(elements, self.count * self.lanes)

    def owners(self, elements: int) -> list[int]:
        """For each bit of an element's position, from the lowest: whether it picks a register, a lane or a warp."""
        near = bits(min(self.share(elements), _NEIGHBOURS))
        order = [REGISTER] * near + [LANE] * bits(self.lanes) + [WARP] * bits(self.count)
        return (order + [REGISTER] * bits(elements))[: bits(elements)]
