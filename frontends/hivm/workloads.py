"""What a file asks to have run: which of its cases or dumps, and which of their kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tiletick.frontends.hivm import dumps
from tiletick.frontends.hivm.binding import Binding
from tiletick.frontends.hivm.defaults import Uses
from tiletick.frontends.hivm.dialect import GRAMMAR
from tiletick.frontends.hivm.kernels import KernelSource, Module, kernel_named, kernels_of, modules_of
from tiletick.frontends.hivm.signature import KernelParameter, KernelSignature
from tiletick.frontends.hivm.translation import translate
from tiletick.frontends.mlir.modules import name_of
from tiletick.frontends.mlir.syntax import Document, Section, parse
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.launch_file import LaunchFile
from tiletick.sim.io.signature import GRID, BoundSignature, Given
from tiletick.sim.io.source import InputError, Site, decode
from tiletick.sim.ir.control_arguments import ONLY_BLOCK, PROGRAMS, ControlArgument, OpenInputs
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.values import Value
from tiletick.sim.memory.elements import set_element, split_elements
from tiletick.sim.protocols import Request, Runner, Scalars, Target, Workload

_MERGED_PROGRAMS = (
    ". If the Triton kernel has no such parameters, Triton-Ascend 3.6 has merged its programs, and these are the x and "
    "y of your grid. The IR does not say by how much the launcher then shrinks the grid: give the shrunk one as "
    '"grid", or give tiletick the Triton file, which needs none of this'
)


class KernelWorkload(Workload):
    def __init__(self, source: KernelSource, text: str, launch: LaunchFile | None, label: str) -> None:
        source.refuse_other_levels()
        self.label = label
        self.target = source.module.target
        self.source = source
        self.translation = translate(source, text)
        self._file = launch or LaunchFile(source.module.path)
        self._elements, arguments = split_elements(self._file.arguments)
        self._signature = KernelSignature(source, launch and replace(launch, arguments=arguments))
        self._given = self._signature.given()

    @cached_property
    def _uses(self) -> Uses:
        return Uses(self.translation.kernel)

    @cached_property
    def _open(self) -> list[tuple[KernelParameter, Value]]:
        pairs = () if self._file.arguments else zip(self._signature.parameters, self.translation.parameters)
        return [(each, value) for each, value in pairs if not each.implicit and value.dtype.kind != "float"]

    @property
    def _has_open_grid(self) -> bool:
        """A launch file says how many programs there are. Without one, we cannot tell."""
        shadowed = any(each.name in (*GRID, ONLY_BLOCK) and not each.implicit for each in self._signature.parameters)
        return not (self._file.arguments or self._file.has_grid or shadowed)

    @cached_property
    def control_arguments(self) -> list[ControlArgument]:
        return [ControlArgument(PROGRAMS)] * bool(self.translation.fold and self._has_open_grid) + [
            ControlArgument(parameter.name, parameter.spellings, value.dtype.bits == 1)
            for parameter, value in self._open
            if self._uses.steers(value)
        ]

    @cached_property
    def open_inputs(self) -> list[OpenInputs]:
        fold, parameters = self.translation.fold, self._signature.parameters
        names = {each.position: each.name for each, value in self._open if not self._uses.reaches(value, "pointer")}
        grid = {each.position: each.implicit for each in parameters if each.implicit and each.implicit in GRID}
        return [OpenInputs(names, grid if self._has_open_grid else None, fold.cores if fold else None)]

    def witness(self, launch: LaunchFile, scalars: Scalars) -> LaunchFile:
        launch, scalars = self._with_grid(launch, scalars)
        entry = [name_of(entry) for entry in self.source.entries]
        return super().witness(replace(launch, extra={**launch.extra, "entry": entry}), scalars)

    def _with_grid(self, launch: LaunchFile, scalars: Scalars) -> tuple[LaunchFile, Scalars]:
        """Moves what the scalars say of the grid into the launch file."""
        rest, fold = dict(scalars), self.translation.fold
        if fold and PROGRAMS in rest and ONLY_BLOCK not in rest:
            # Block 0 of this grid runs the programs (0, 0, z), and few kernels look at z.
            launch = replace(launch, grid=(fold.cores, 1, max(rest.pop(PROGRAMS), 1)), has_grid=True, only_block=0)
            told = (self._signature.parameters[position] for position in self._given)
            rest |= {each.name: launch.grid[GRID.index(each.implicit)] for each in told if each.implicit in GRID}
        elif self._has_open_grid and not rest.keys().isdisjoint([*GRID, ONLY_BLOCK]):
            x, y, z = (rest.pop(axis, 1) for axis in GRID)
            if min(x, y, z) < 1:
                raise InputError("an extent of the grid is a positive integer")
            launch = replace(launch, grid=(x, y, z), has_grid=True, only_block=rest.pop(ONLY_BLOCK, None))
            rest.pop(PROGRAMS, None)
        return launch, rest

    @property
    def signature(self) -> BoundSignature:
        return BoundSignature(self._signature.parameters, self._given)

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        binding, launch = self._bound(runner.target, scalars)
        fold = self.translation.fold
        if fold and (note := fold.misfit(launch, runner.target.hardware, self.source.module.site(fold.loops[0]))):
            runner.report(note)
        runner.launch(launch)
        return binding.outputs

    def prepared(self, target: Target) -> list[Launch]:
        return [self._bound(target, {})[1]]

    def _bound(self, target: Target, scalars: Mapping[str, int]) -> tuple[Binding, Launch]:
        parameters, given = self._signature.parameters, dict(self._given)
        elements, scalars = split_elements(scalars)
        launch_file, scalars = self._with_grid(self._file, scalars)
        site = self.source.module.site(self.source.entries[0])
        given |= self._signature.match(Given(key, number, site) for key, number in scalars.items())
        missing = [
            parameter
            for parameter, value in zip(parameters, self.translation.parameters)
            if parameter.position not in given and not parameter.implicit and value.space in (None, GLOBAL)
        ]
        if missing and self._given and not launch_file.uses_defaults:
            hint = _MERGED_PROGRAMS if self._signature.may_be_original_grid(missing) else ""
            raise InputError(self._signature.lacking(missing) + hint, launch_file.site("args"))
        binding = Binding(self.source, self.translation, lambda: self._uses, launch_file)
        try:
            launch = binding.launch(self._signature, given, target.hardware.spaces)
            for key, number in {**self._elements, **elements}.items():
                element = Given(key, number, launch_file.site(key) if key in self._elements else site)
                set_element(element, self._signature, launch.arguments, launch.buffers)
        except InputError as error:
            raise error.at(site) from None
        return binding, launch


@dataclass
class Unusable(Workload):
    """A case that cannot run. It says so when its turn comes, so that the file's other cases are still checked."""

    label: str
    error: InputError

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        raise self.error


def load(request: Request) -> list[Workload]:
    document = Document(request.name, decode(request.data))
    sections = dumps.choose(document, request.options.get("dump"), bool(request.options.get("all_dumps")))
    wanted = _entry_names(request)
    workloads: list[Workload] = []
    functions: list[str] = []
    for section in sections:
        try:
            modules = _modules(document, section)
        except InputError as error:
            workloads.append(Unusable(section.title or f"line {document.position(section.spans[0][0])[0]}", error))
            continue
        functions += (name_of(function) for module in modules for function in module.device_functions)
        if wanted:
            kernels = [kernel for module in modules if (kernel := kernel_named(module, wanted))]
        else:
            kernels = [kernel for module in modules for kernel in kernels_of(module)]
        if len(kernels) > 1 and not wanted and request.launch and request.launch.arguments:
            names = ", ".join(kernel.name for kernel in kernels)
            raise InputError(
                f'{request.name} holds several kernels: set "entry" to one of {names}', Site(request.launch.name)
            )
        for kernel in kernels:
            label = f"{kernel.name} {section.title}".rstrip()
            try:
                workloads.append(KernelWorkload(kernel, document.text, request.launch, label))
            except InputError as error:
                workloads.append(Unusable(label, error))
    if not workloads and functions:
        site = request.launch.site("entry") if request.launch and not request.options.get("entry") else None
        cause = f"there is no kernel {' and '.join(wanted)}; {request.name} has {', '.join(dict.fromkeys(functions))}"
        raise InputError(cause, site or Site(request.name))
    if not workloads:
        raise InputError("holds no device function: expected HIVM IR, with a `func.func`", Site(request.name, 1))
    errors = [workload.error for workload in workloads if isinstance(workload, Unusable)]
    if len(errors) == len(workloads):
        raise errors[0]
    return workloads


def _entry_names(request: Request) -> list[str]:
    launch = request.launch
    entry = request.options.get("entry") or (launch.extra.get("entry") if launch else None) or []
    names = entry.split(",") if isinstance(entry, str) else entry
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError('"entry" must be a name, or a list of two', launch.site("entry") if launch else None)
    return list(names)


def _modules(document: Document, section: Section) -> list[Module]:
    context = None
    if section.module_span:
        try:
            earlier = modules_of(document.path, parse(document, Section((section.module_span,), section.when), GRAMMAR))
        except InputError:
            earlier = []  # it would only have supplied the target and the HOST functions, which have defaults
        context = earlier[0] if earlier else None
    return modules_of(document.path, parse(document, section, GRAMMAR), context)
