"""Registers the HIVM frontend. The parser is imported only when a file is loaded."""

from collections.abc import Sequence

from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Frontend, Request, Workload, hookimpl


class HivmFrontend:
    name = "hivm"

    def accepts(self, request: Request) -> bool:
        name = request.name.lower()
        if name.endswith((".mlir", ".hivm")):
            return True
        if name.endswith((".py", ".npz", ".gguf", ".csv", ".json")):
            return False
        text = request.head(1 << 20)
        return any(mark in text for mark in ("func.func", "IR Dump", "hivm.hir."))

    def load(self, request: Request) -> Sequence[Workload]:
        from tiletick.frontends.hivm import workloads

        if request.options.get("compiler") not in (None, "auto", "own"):
            from tiletick.frontends.hivm import high_level

            return high_level.load(request)
        try:
            return workloads.load(request)
        except InputError as refusal:
            from tiletick.frontends.hivm import high_level

            return high_level.load_if_high_level(request, refusal)


@hookimpl
def tiletick_frontends() -> list[Frontend]:
    return [HivmFrontend()]
