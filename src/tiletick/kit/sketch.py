"""Running a built program straight from Python, with no file and no frontend."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from tiletick import api
from tiletick.driver.job import Options
from tiletick.driver.result import Result
from tiletick.driver.result_text import result_lines
from tiletick.kit.arguments import Argument
from tiletick.kit.workloads import Program, programs_of, workload
from tiletick.sim.protocols import Frontend, Request, Workload, hookimpl


def simulate(
    program: Program | Sequence[Program],
    *,
    grid: int | Sequence[int] = 1,
    arguments: Mapping[str, Argument] | None = None,
    options: Mapping[str, Any] | None = None,
    exact: bool = False,
    values: bool | None = None,
    **more: Any,
) -> Result:
    """As `tiletick.simulate`. The arrays among `arguments` are left alone; their results are in `outputs`."""
    path, keywords = _as_input(program, partial(workload, grid=grid, arguments=arguments, options=options), more)
    return api.simulate(path, exact=exact, values=values, **keywords)


def check(
    program: Program | Sequence[Program],
    *,
    grid: int | Sequence[int] = 1,
    arguments: Mapping[str, Argument] | None = None,
    options: Mapping[str, Any] | None = None,
    vary: Mapping[str, Iterable[int]] | None = None,
    **more: Any,
) -> Result:
    """As `tiletick.check`: a scalar that bounds a loop, and is given no value, is tried with several."""
    path, keywords = _as_input(program, partial(workload, grid=grid, arguments=arguments, options=options), more)
    return api.check(path, vary=vary, **keywords)


def describe(result: Result) -> str:
    """What `tiletick run` would print."""
    return "\n".join(result_lines(result, timing=result.ok))


class _Sketch:
    """A frontend for one call, whose input is already built."""

    name = "sketch"

    def __init__(self, build: Callable[[Request], Workload]) -> None:
        self._build = build

    @hookimpl
    def tiletick_frontends(self) -> list[Frontend]:
        return [self]

    def accepts(self, request: Request) -> bool:
        return False

    def load(self, request: Request) -> list[Workload]:
        return [self._build(request)]


def _as_input(
    program: Program | Sequence[Program], bind: Callable[..., Workload], more: Options
) -> tuple[str, Options]:
    first = programs_of(program)[0]
    path, text = next(iter(first.sources.items()), (first.name, ""))
    plugins = [*more.get("plugins", ()), _Sketch(partial(bind, program))]
    return path, {**more, "text": text, "frontend": _Sketch.name, "plugins": plugins}
