"""Registers the HIVM frontend. The parser is imported only when a file is loaded."""

from collections.abc import Sequence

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
        if request.options.get("compiler") == "vendor":
            from tiletick.frontends.hivm import compiling

            return compiling.load(request)
        from tiletick.frontends.hivm.workloads import load

        return load(request)


@hookimpl
def tiletick_frontends() -> list[Frontend]:
    return [HivmFrontend()]
