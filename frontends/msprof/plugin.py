"""Registers the profile frontend. The operator library is imported only when a file is loaded."""

from collections.abc import Sequence

from tiletick.sim.protocols import Frontend, MeasurementTable, ProfiledOp, Request, Workload, hookimpl


class ProfileFrontend:
    name = "msprof"

    def accepts(self, request: Request) -> bool:
        name = request.name.lower()
        if name.endswith((".csv", ".tsv")):
            return True
        head = request.head(4096).lower()
        return not name.endswith((".py", ".mlir", ".hivm")) and "input shapes" in head and "input data types" in head

    def load(self, request: Request) -> Sequence[Workload]:
        from tiletick.frontends.msprof.prediction import Profile
        from tiletick.frontends.msprof.table import read_rows

        return [Profile(request.name, read_rows(request.name, request.data))]


@hookimpl
def tiletick_frontends() -> list[Frontend]:
    return [ProfileFrontend()]


@hookimpl
def tiletick_measurements() -> list[MeasurementTable]:
    return [MeasurementTable.in_module("kernels_library*.csv", "tiletick.frontends.msprof.measurements", "operator")]


@hookimpl
def tiletick_profile(name: str, data: bytes) -> list[tuple[ProfiledOp, float]]:
    """Ours is asked last, so it takes any file and says what it lacks."""
    from tiletick.frontends.msprof.prediction import timed_ops

    return timed_ops(name, data)
