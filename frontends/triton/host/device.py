"""`triton.runtime.driver`: what scripts ask about the device."""

import sys
from importlib import import_module
from typing import Any, NamedTuple

from tiletick.frontends.python.device import current_target, device_type, properties, torch_device, warp_size


class GPUTarget(NamedTuple):
    backend: str
    arch: Any
    warp_size: int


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
        target = current_target()
        return GPUTarget(device_type(target), target.figures.name, warp_size(target))

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        return properties(current_target())

    def get_arch(self) -> str:
        return current_target().figures.name

    def get_aicore_num(self) -> int:
        return int(self.get_device_properties()["num_aicore"])

    def get_aivector_core_num(self) -> int:
        return int(self.get_device_properties()["num_vectorcore"])

    def get_active_torch_device(self) -> Any:
        return torch_device()

    def get_device_interface(self) -> Any:
        return getattr(import_module("torch"), device_type(current_target()))

    def get_benchmarker(self) -> Any:
        return sys.modules["triton.testing"].do_bench
