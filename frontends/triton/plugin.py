"""Registers the Triton frontend. The language is imported only when a file is loaded."""

from collections.abc import Sequence

from tiletick.sim.protocols import Frontend, MeasurementTable, Request, Workload, hookimpl


class TritonFrontend:
    name = "triton"

    def accepts(self, request: Request) -> bool:
        # Accepting a file means executing it, so the contents never decide.
        return request.name.lower().endswith(".py")

    def load(self, request: Request) -> Sequence[Workload]:
        from tiletick.frontends.triton.lone_kernel import LoneKernel
        from tiletick.frontends.triton.serving import TritonScript

        return [LoneKernel(request, request.launch) if request.launch else TritonScript(request)]


@hookimpl
def tiletick_frontends() -> list[Frontend]:
    return [TritonFrontend()]


@hookimpl
def tiletick_measurements() -> list[MeasurementTable]:
    package = "tiletick.frontends.triton.measurements"
    return [
        MeasurementTable.in_module("kernels_triton*.csv", f"{package}.ascend", "kernel"),
        MeasurementTable.in_module("iluvatar_fft*.csv", f"{package}.iluvatar", "example"),
        MeasurementTable.in_module("iluvatar_topk*.csv", f"{package}.iluvatar", "example"),
    ]
