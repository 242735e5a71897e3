"""For a frontend whose input is a host program, which launches many kernels on arrays of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from tiletick.kit.arguments import from_python
from tiletick.kit.workloads import BuiltWorkload, Program, grid_file, programs_of
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.launch_file import BufferSpec
from tiletick.sim.io.signature import Given
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.protocols import Request, Runner, Workload
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import Timeline


class Launched(NamedTuple):
    timeline: Timeline
    has_values: bool
    """Whether the arrays now hold the results. They do unless the user asked for no values."""


def launch(
    runner: Runner,
    program: Program,
    *,
    grid: int | Sequence[int] = 1,
    arguments: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Launched:
    """Runs one kernel, in place on the arrays or tensors among `arguments`. Every argument must be given."""
    run = partial(runner.launch, consumed=True)
    return _launch(runner, run, program, grid=grid, arguments=arguments, options=options)


def script(request: Request, modules: Callable[[Callable[..., Launched]], Mapping[str, Mapping[str, Any]]]) -> Workload:
    """Runs the input as a Python script, which may import the modules that `modules` describes.

    `modules` is given `launch`, less its first argument. It returns each module's attributes, by the module's name.
    """
    from tiletick.frontends.python import script as python

    return python.script(request, lambda host: modules(partial(_launch, host.runner, host.run)))


def _launch(
    runner: Runner,
    run: Callable[[Launch | TileLaunch], Timeline],
    program: Program,
    *,
    grid: int | Sequence[int] = 1,
    arguments: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Launched:
    (program,) = programs_of(program)
    site = Site(next(iter(program.sources), program.name))
    built = BuiltWorkload([program], grid_file(grid, site), _given(arguments or {}, site), options or {}, None, site)
    built.require_all_arguments()
    (bound,), _ = built.launches(runner.target, {})
    return Launched(run(bound), runner.computes_values(bound, consumed=True))


@dataclass(frozen=True)
class _HostSpec(BufferSpec):
    """The caller's own bytes, from an array's first element to its last."""

    data: Any = field(default=None, compare=False)

    def contents(self) -> Array:
        data: Array = self.data
        return data


def _given(arguments: Mapping[str, Any], site: Site) -> list[Given]:
    """Arrays on the same bytes get the same buffer, so that the kernel and the checks see the aliasing."""
    from tiletick.frontends.python.arrays import Span, host_array

    given: list[Given] = []
    specs: dict[Span, _HostSpec] = {}
    for key, value in arguments.items():
        if (array := host_array(key, value)) is None:
            given += from_python({key: value}, site)
            continue
        span = array.span
        if span.low != array.address:
            raise InputError(f"argument {key} has a negative stride, so a pointer cannot stand for it", site)
        for other, spec in specs.items():
            if other != span and other.low < span.high and span.low < other.high:
                raise InputError(f"the arguments {spec.key} and {key} overlap in part, which is not modelled", site)
        if span not in specs:
            data = span.data() if array.writable else span.data().copy()
            specs[span] = _HostSpec(key, array.dtype, (span.size * 8 // array.dtype.bits,), "inout", site, data=data)
        given.append(Given(key, specs[span], site))
    return given
