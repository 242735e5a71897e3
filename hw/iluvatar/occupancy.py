"""How many blocks an SM holds at once, and what limits that."""

from typing import NamedTuple

from tiletick.hw.iluvatar.chip import Chip
from tiletick.sim.sizes import ceil_div


class Occupancy(NamedTuple):
    blocks: int
    limit: str
    warps: int
    """Of one block, with its workers."""
    registers: int
    """Of one thread, as the compiler would cap them."""
    spilled: int
    shared_bytes: int


def occupancy(chip: Chip, warps: int, registers: int, shared_bytes: int) -> Occupancy:
    """A block that needs more shared memory than there is still runs, alone. The checker reports it."""
    lane_registers = chip.sm_registers // chip.sm_lanes // chip.sm_schedulers
    most = min(chip.sm_thread_registers, lane_registers // ceil_div(warps, chip.sm_schedulers))
    held = max(min(registers, most), 1)
    limits = {
        "warps": chip.sm_warps // warps,
        "blocks": chip.sm_blocks,
        "registers": chip.sm_schedulers * (lane_registers // held) // warps,
        "shared memory": chip.shared_bytes // max(shared_bytes, 1),
    }
    limit = min(limits, key=limits.__getitem__)
    return Occupancy(max(limits[limit], 1), limit, warps, held, max(registers - held, 0), shared_bytes)
