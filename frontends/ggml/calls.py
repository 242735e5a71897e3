"""Records the kernels that a backend launches for one node, under the names of its API calls."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tiletick.frontends import library
from tiletick.frontends.ggml.backend import Backend
from tiletick.frontends.ggml.graph import Node
from tiletick.frontends.ggml.ops import OPS
from tiletick.frontends.library import Device, Quantised, Tensor
from tiletick.sim.dtypes import DType
from tiletick.sim.io.limits import OPERATIONS
from tiletick.sim.io.source import InputError
from tiletick.sim.timeline.record import Timeline

_KERNELS = OPERATIONS.part(32, "kernels")
"""For one node. CANN loops over tokens or batch slices on the host."""


class Kernel(NamedTuple):
    call: str
    timeline: Timeline
    title: str


class Calls:
    def __init__(self, device: Device, backend: Backend, node: Node) -> None:
        self.device, self.backend, self.node = device, backend, node
        self.kernels: list[Kernel] = []
        self._count = 0

    def __call__(self, name: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call a function of the library."""
        self._count += 1
        if self._count > _KERNELS.value:
            raise InputError(_KERNELS.refusal("this node"))
        with self.device.recording() as timelines:
            result = function(self.device, *arguments, **options)
        out, *sources = [_text(each) for each in arguments if isinstance(each, Tensor)]
        title = f"{name} {out}" + (f" from {', '.join(sources)}" if sources else "")
        self.kernels += [Kernel(name, timeline, title) for timeline in timelines]
        return result

    def whole(self, name: str, *tensors: Tensor | None) -> None:
        """The node's own op, on these tensors."""
        self(name, OPS[self.node.op], self.node, *tensors)

    def scratch(self, dtype: DType | Quantised, shape: Sequence[int]) -> Tensor:
        return self.device.empty(dtype, shape)

    def cast(self, x: Tensor, dtype: DType, name: str = "Cast") -> Tensor:
        if x.dtype is dtype:
            return x
        self(name, library.copy, converted := self.scratch(dtype, x.shape), x)
        return converted

    def staged(self, out: Tensor, dtype: DType) -> Tensor:
        """Where a call that can only make `dtype` puts its result. `deliver` finishes the job."""
        return out if out.dtype is dtype else self.scratch(dtype, out.shape)

    def deliver(self, out: Tensor, staged: Tensor) -> None:
        if staged is not out:
            self("Cast", library.copy, out, staged)

    def rewritten(self, name: str) -> bool:
        return name in self.backend.rewrites


def _text(tensor: Tensor) -> str:
    shape = "x".join(map(str, tensor.shape))
    while shape.startswith("1x"):
        shape = shape[2:]
    return f"{tensor.dtype}[{shape}]"
