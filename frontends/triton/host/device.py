"""`triton.runtime.driver`: the target, described as a script expects a device to be."""

import sys
from importlib import import_module
from typing import Any, NamedTuple

from tiletick.frontends.triton.session import current
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.protocols import Target
from tiletick.sim.tile.program import SHARED


class GPUTarget(NamedTuple):
    backend: str
    arch: Any
    warp_size: int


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


def _warp(target: Target) -> int:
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
        "max_threads_per_sm": _figure(target, "sm.warps", 64) * _warp(target),
        "warpSize": _warp(target),
    }


class Driver:
    """Both `driver` and `driver.active`, and also its `utils`."""

    @property
    def active(self) -> "Driver":
        return self

    utils = active

    def is_active(self) -> bool:
        return True

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: Any) -> None:
        pass

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        target = current().runner.target
        return GPUTarget(device_type(target), target.figures.name, _warp(target))

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        return properties(current().runner.target)

    def get_arch(self) -> str:
        return current().runner.target.figures.name

    def get_aicore_num(self) -> int:
        return int(self.get_device_properties()["num_aicore"])

    def get_aivector_core_num(self) -> int:
        return int(self.get_device_properties()["num_vectorcore"])

    def get_active_torch_device(self) -> Any:
        name = f"{device_type(current().runner.target)}:0"
        return sys.modules["torch"].device(name) if "torch" in sys.modules else name

    def get_device_interface(self) -> Any:
        return getattr(import_module("torch"), device_type(current().runner.target))

    def get_benchmarker(self) -> Any:
        return sys.modules["triton.testing"].do_bench
