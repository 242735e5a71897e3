"""Registers the frontend for NoC traces. The rest is imported only when one is loaded."""

from collections.abc import Sequence

from tiletick.sim.protocols import Frontend, Request, Workload, hookimpl


class NocTraceFrontend:
    name = "noc-trace"

    def accepts(self, request: Request) -> bool:
        if request.name.lower().endswith((".py", ".mlir", ".npz", ".gguf", ".csv")):
            return False
        text = request.head(1 << 16)
        return sum(f'"{key}"' in text for key in ("proc", "sx", "sy", "timestamp")) >= 3

    def load(self, request: Request) -> Sequence[Workload]:
        from tiletick.frontends.noc_trace.replay import Replay

        return [Replay(request)]


@hookimpl
def tiletick_frontends() -> list[Frontend]:
    return [NocTraceFrontend()]
