"""The pipes that the passes treat specially, as the target describes them."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.machine.hardware import Hardware


class PipeRoles(NamedTuple):
    scalar: str
    vector: str
    load: str
    """It reads global memory."""
    store: Mapping[str, str]
    """The one that writes global memory, for each kind of core."""

    @classmethod
    def of(cls, hardware: Hardware) -> Self:
        routes = hardware.routes
        return cls(hardware.pipes[0].name, routes["UB", "UB"], routes[GLOBAL, "UB"], hardware.store_pipes)

    @property
    def transfers(self) -> set[str]:
        """Those to and from global memory."""
        return {self.load, *self.store.values()}
