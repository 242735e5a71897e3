"""The target, described as a script expects a device to be."""

import sys
from typing import Any

from tiletick.frontends.python.host import current_host
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.protocols import Target
from tiletick.sim.tile.program import SHARED


def current_target() -> Target:
    return current_host().runner.target


def device_type(target: Target) -> str:
    """What torch would call it."""
    return "npu" if target.figures.machine == "ascend" else "cuda"


def shared_memory_bytes(target: Target) -> int:
    """The on-chip memory that a program's tiles live in."""
    capacities = {space.name: space.capacity or 0 for space in target.hardware.spaces if space.name != GLOBAL}
    return capacities.get("UB") or capacities.get(SHARED) or max(capacities.values(), default=0)


def has_warps(target: Target) -> bool:
    return "sm.lanes" in target.figures


def _figure(target: Target, key: str, nominal: int) -> int:
    return int(target.figures[key]) if key in target.figures else nominal


def warp_size(target: Target) -> int:
    return _figure(target, "sm.lanes", 32)


def properties(target: Target) -> dict[str, Any]:
    """Under both Triton's and Triton-Ascend's names. Registers and threads are nominal on a machine without warps."""
    cores = target.hardware.core_counts
    most = max(cores.values())
    return {
        "multiprocessor_count": most,
        "num_vectorcore": cores.get("vector", most),
        "num_aicore": cores.get("cube", most),
        "max_shared_mem": shared_memory_bytes(target),
        "sm_clock_rate": int(target.hardware.clock_mhz * 1000),
        "max_num_regs": _figure(target, "sm.registers", 1 << 16),
        "max_threads_per_sm": _figure(target, "sm.warps", 64) * warp_size(target),
        "warpSize": warp_size(target),
    }


def torch_device() -> Any:
    """As a name, if torch is not imported."""
    name = f"{device_type(current_target())}:0"
    return sys.modules["torch"].device(name) if "torch" in sys.modules else name
