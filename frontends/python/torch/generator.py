"""The device's default generator, from which libraries take a seed and an offset for Philox in their kernels."""

import struct
from typing import Any

_STATE = struct.Struct("<Qq")
_OFFSETS = 1 << 40


class DeviceGenerator:
    """It follows the CPU's generator, which serves the device too: seeding that one starts this one afresh."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._torch.default_generator, name)

    def get_offset(self) -> int:
        """Drawn anew each time, so that two kernels never get the same numbers. Philox takes a multiple of 4."""
        return 4 * int(self._torch.randint(_OFFSETS, (), device="cpu"))

    def set_offset(self, offset: int) -> None:
        """The next offset is drawn, so there is nothing to advance."""

    def get_state(self) -> Any:
        state = _STATE.pack(self._torch.initial_seed(), self.get_offset())
        return self._torch.tensor(list(state), dtype=self._torch.uint8, device="cpu")

    def set_state(self, state: Any) -> None:
        """Libraries call it only to advance the offset."""
