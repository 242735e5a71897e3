"""The names of the machine's parts, and its figures as typed fields."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

from tiletick.sim.io.source import InputError
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.structure import read_hardware

ISSUE, SME, PREFETCH, LSU, SMEM, ALU, SFU, TCU = "issue", "SME", "prefetch", "LSU", "SMEM", "ALU", "SFU", "TCU"
FULL, EMPTY = "full", "empty"
MATRIX_EDGE = 16
WORD = 4
"""The bytes of a register and of a bank."""

_SM = "SM"
_BUILT_IN = Path(__file__).parent / "targets" / "ivcore11.toml"
_MAY_BE_ZERO = ("launch_", "_latency", "_cycles", "_share", "issue_scalar", "base_registers", "sm_workers")


@dataclass(frozen=True)
class Chip:
    """The figure `a.b` of the target file is the field `a_b`."""

    clock_mhz: float
    launch_us: float
    launch_block_cycles: int
    sm_count: int
    sm_lanes: int
    sm_warps: int
    sm_blocks: int
    sm_schedulers: int
    sm_registers: int
    sm_thread_registers: int
    sm_base_registers: int
    sm_workers: int
    issue_rate: float
    issue_interval: float
    issue_scalar: int
    vector_rate: float
    vector_exchange: float
    special_rate: float
    matrix_cycles: float
    matrix_interval: float
    matrix_fp32_passes: int
    shared_bytes: int
    shared_banks: int
    shared_cycles: float
    shared_pointer_cycles: float
    shared_bank_cycles: float
    shared_atomic_lanes: int
    shared_atomic_cycles: float
    shared_shuffle_cycles: float
    shared_latency: int
    barrier_cycles: int
    barrier_poll_share: float
    l1_bytes: int
    l1_line: int
    l1_cycles: float
    l1_line_cycles: float
    l1_latency: int
    l1_misses: int
    l2_bytes: int
    l2_bandwidth: float
    l2_latency: int
    l2_atomic_cycles: float
    hbm_bandwidth: float
    hbm_latency: int
    sme_rows: int
    sme_row_bytes: int
    sme_cycles: float
    sme_queue: int

    @classmethod
    def of(cls, figures: Figures) -> "Chip":
        values = {}
        for field in fields(cls):
            key = field.name if field.name in figures else field.name.replace("_", ".", 1)
            values[field.name] = value = round(figures[key]) if field.type is int else figures[key]
            if not value and (key == "matrix.cycles" or not any(part in field.name for part in _MAY_BE_ZERO)):
                raise InputError(f"the figure `{key}` of {figures.name} must not be 0")
        if values["barrier_poll_share"] >= 1:
            raise InputError(f"the figure `barrier.poll_share` of {figures.name} must be below 1")
        return cls(**values)  # type: ignore[arg-type]

    def bytes_a_cycle(self, gigabytes_a_second: float) -> float:
        return gigabytes_a_second * 1000 / self.clock_mhz


def describe(figures: Figures, chip: Chip) -> Hardware:
    peaks = {TCU: 2 * MATRIX_EDGE**3 / chip.matrix_cycles, ALU: 2 * chip.sm_lanes * chip.vector_rate}
    return replace(read_hardware(figures, _BUILT_IN, peaks), clock_mhz=chip.clock_mhz)


def with_partitions(hardware: Hardware, counts: Mapping[str, int], sharing: int) -> Hardware:
    """As a launch sees it: each resident partition is a core, and so many of them share the units of an SM."""
    return replace(
        hardware,
        pipes=[pipe._replace(peak=pipe.peak / sharing) if pipe.peak else pipe for pipe in hardware.pipes],
        cores=dict.fromkeys(counts, hardware.cores[_SM]),
        core_spaces=dict.fromkeys(counts, hardware.core_spaces[_SM]),
        core_counts=counts,
    )
