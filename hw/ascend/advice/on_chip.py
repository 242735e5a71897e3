"""What the evidence says of UB, the memory of the vector cores."""

from tiletick.hw.ascend.a2.isa import dma
from tiletick.sim.advice.evidence import Evidence, Traffic

UB = "UB"
BLOCK_BYTES = 32
"""The unit of UB. A transfer of one element fills a whole block."""


def has_room_for(evidence: Evidence, size: int) -> bool:
    """Whether so many bytes could stay in UB. The tiles made from them need room too."""
    return 4 * size <= evidence.capacity(UB)


def is_vector_load(traffic: Traffic) -> bool:
    """Whether it reads into UB, or into the scalar unit, as opposed to the cube's memories."""
    return traffic.reads and traffic.near in (UB, "")


def is_plain_transfer(traffic: Traffic) -> bool:
    """Whether it is a load into UB or a store from there, as opposed to a gather or a scatter."""
    return traffic.near == UB and traffic.form.name in (dma.Load.name, dma.Store.name)
