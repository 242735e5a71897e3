"""From built programs and a launch file to something that tiletick can run, so that a frontend is only a parser."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any, TypeAlias

from tiletick.kit.arguments import Argument, Binding, BuiltSignature, from_python
from tiletick.kit.streams import StreamProgram
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.launch_file import LaunchFile, parse_launch
from tiletick.sim.io.signature import BoundSignature, Given, given_in
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.control_arguments import TRIPS, ControlArgument, Influence, OpenInputs
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Region
from tiletick.sim.ir.values import Value
from tiletick.sim.memory.elements import set_element, split_elements
from tiletick.sim.protocols import Request, Runner, Target, Workload
from tiletick.sim.tile.program import TileLaunch, TileProgram

Program: TypeAlias = TileProgram | StreamProgram


def workload(
    program: Program | Sequence[Program],
    request: Request,
    *,
    grid: int | Sequence[int] = 1,
    arguments: Mapping[str, Argument] | None = None,
    options: Mapping[str, Any] | None = None,
    target: str | None = None,
) -> Workload:
    """The user's launch file and `--target` override the keywords. Several programs run in turn, sharing buffers."""
    site = Site(request.name)
    own = grid_file(grid, site)
    launch = request.launch or own
    chosen = launch.extra.get("options") or {}
    if not isinstance(chosen, Mapping):
        raise InputError('"options" must be an object keyed by name', launch.site("options"))
    launch = replace(launch, grid=launch.grid if launch.has_grid else own.grid)
    programs = [_with_source(each, request) for each in programs_of(program)]
    return BuiltWorkload(
        programs, launch, from_python(arguments or {}, site), {**(options or {}), **chosen}, target, site
    )


def grid_file(grid: int | Sequence[int], site: Site) -> LaunchFile:
    return parse_launch({"grid": grid if isinstance(grid, int) else list(grid)}, site.file)


def programs_of(program: Program | Sequence[Program]) -> Sequence[Program]:
    programs = program if isinstance(program, Sequence) else [program]
    if not programs or not all(isinstance(each, TileProgram | StreamProgram) for each in programs):
        raise TypeError("expected what a builder's `finish` returns, or a list of those")
    return programs


class BuiltWorkload(Workload):
    def __init__(
        self,
        programs: Sequence[Program],
        launch: LaunchFile,
        own: Sequence[Given],
        options: Mapping[str, Any],
        target: str | None,
        site: Site,
    ) -> None:
        self.label, self.target = ", ".join(dict.fromkeys(program.name for program in programs)), target
        self._programs, self._launch, self._site = programs, launch, site
        self.grid, self.options = launch.grid, options
        bodies = [body for program in programs for body in _bodies(program)]
        for body in bodies:
            _require_scopes(body, set())
        after_pass("frontend", *bodies)
        self._bodies = bodies
        self._signature = BuiltSignature(self.label, [value for body in bodies for value in body.entry.arguments], site)
        self._elements, arguments = split_elements(launch.arguments)
        self._given = self._signature.checked([*own, *given_in(replace(launch, arguments=arguments))])
        self._open = [p for p in self._signature.parameters if not p.is_buffer and p.position not in self._given]

    @property
    def control_arguments(self) -> list[ControlArgument]:
        return [] if self._launch.arguments else self._steering

    @cached_property
    def _steering(self) -> list[ControlArgument]:
        found = []
        influence = Influence(self._bodies)
        for parameter in self._open:
            name, dtype = parameter.name, parameter.dtype
            alike = [each for body in self._bodies for each in body.entry.arguments if each.name == name]
            if dtype.kind != "float" and influence.steers(*alike):
                found.append(ControlArgument(name, parameter.spellings, dtype.bits == 1))
        return found

    @property
    def open_inputs(self) -> list[OpenInputs]:
        parameters = () if self._launch.arguments else self._signature.parameters
        names = {each.name for each in parameters if each.position not in self._given and each.dtype.kind != "float"}
        declared = (enumerate(_bodies(program)[0].entry.arguments) for program in self._programs)
        return [OpenInputs({n: value.name for n, value in values if value.name in names}) for values in declared]

    @property
    def signature(self) -> BoundSignature:
        return BoundSignature(self._signature.parameters, self._given, options=self.options, grid=self.grid)

    def require_all_arguments(self) -> None:
        if missing := [each for each in self._signature.parameters if each.position not in self._given]:
            raise InputError(self._signature.lacking(missing), self._site)

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        launches, outputs = self.launches(runner.target, scalars)
        for launch in launches:
            runner.launch(launch)
        return outputs

    def launches(
        self, target: Target, scalars: Mapping[str, int]
    ) -> tuple[list[Launch | TileLaunch], Mapping[str, Callable[[], Array]]]:
        """One for each program, on the same buffers; and how to read the outputs once they have run."""
        elements, scalars = split_elements(scalars)
        given = self._given | self._signature.checked(Given(*pair, self._site) for pair in scalars.items())
        missing = [parameter for parameter in self._open if parameter.position not in given]
        if missing and self._launch.arguments and not self._launch.uses_defaults:
            raise InputError(self._signature.lacking(missing), self._launch.site("args"))
        defaults = {parameter.name: 1 for parameter in missing}
        defaults |= {each.name: TRIPS for each in (self._steering if missing else ()) if not each.boolean}
        binding = Binding(self._signature, given, defaults, self._site)
        for key, number in {**self._elements, **elements}.items():
            set_element(Given(key, number, self._site), self._signature, [*binding.values.values()], binding.buffers)
        launches: list[Launch | TileLaunch] = []
        for program in self._programs:
            values = [binding.values[value.name] for value in _bodies(program)[0].entry.arguments]
            if isinstance(program, TileProgram):
                launches.append(TileLaunch(program, self.grid, values, binding.buffers, self.options))
            else:
                launch = Launch(program.kernel, prod(self.grid), values, binding.buffers)
                launches.append(target.synchronise(launch, **self.options) if program.autosync else launch)
        return launches, binding.outputs


def _bodies(program: Program) -> list[Region]:
    return [program.body] if isinstance(program, TileProgram) else [stream.body for stream in program.kernel.streams]


def _with_source(program: Program, request: Request) -> Program:
    """Findings and the report show the input's lines."""
    if not any(op.site.file == request.name for body in _bodies(program) for op in body.walk()):
        return program
    sources = {**program.sources, request.name: request.text}
    if isinstance(program, TileProgram):
        return replace(program, sources=sources)
    return replace(program, kernel=replace(program.kernel, sources=sources))


def _require_scopes(region: Region, known: set[Value]) -> None:
    """Python's variables outlive a `with` block, and the program's values do not."""
    made = list(region.entry.arguments)
    known.update(made)
    for op in region.entry.ops:
        if not known.issuperset(op.operands):
            cause = "a value is used outside the loop, the branch, the stream or the builder that made it"
            raise InputError(f"{cause}; a loop hands values on through `carried`", op.site)
        for inner in op.regions:
            _require_scopes(inner, known)
        known.update(op.results)
        made += op.results
    known.difference_update(made)
