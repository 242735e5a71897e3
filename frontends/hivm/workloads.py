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
from tiletick.frontends.hivm.signature import KernelSignature
from tiletick.frontends.hivm.translation import translate
from tiletick.frontends.mlir.modules import name_of
from tiletick.frontends.mlir.syntax import Document, Section, parse
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.launch_file import LaunchFile
from tiletick.sim.io.signature import GRID, BoundSignature, Given
from tiletick.sim.io.source import InputError, Site, decode
from tiletick.sim.ir.control_arguments import PROGRAMS, ControlArgument
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.protocols import Request, Runner, Target, Workload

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
        self._launch = launch
        self._signature = KernelSignature(source, launch)
        self._given = self._signature.given()

    @cached_property
    def _uses(self) -> Uses:
        return Uses(self.translation.kernel)

    @cached_property
    def control_arguments(self) -> list[ControlArgument]:
        # A launch file says how many programs there are. Without one, we cannot tell.
        any_grid = self.translation.fold and not (self._given or (self._launch and self._launch.has_grid))
        return [ControlArgument(PROGRAMS)] * bool(any_grid) + [
            ControlArgument(parameter.name, parameter.spellings, value.dtype.bits == 1, self._uses.thresholds(value))
            for parameter, value in zip(self._signature.parameters, self.translation.parameters)
            if not (self._given or parameter.implicit) and value.dtype.kind != "float" and self._uses.steers(value)
        ]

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
        launch_file, fold, most_blocks = self._launch, self.translation.fold, None
        if fold and PROGRAMS in scalars:
            # Block 0 of this grid runs the programs (0, 0, z), and few kernels look at z.
            grid = (fold.cores, 1, max(scalars[PROGRAMS], 1))
            launch_file, most_blocks = replace(launch_file or LaunchFile(self.source.module.path), grid=grid), 1
            given = {place: value for place, value in given.items() if parameters[place].implicit not in GRID}
            scalars = {key: number for key, number in scalars.items() if key != PROGRAMS}
        site = self.source.module.site(self.source.entries[0])
        given |= self._signature.match(Given(key, number, site) for key, number in scalars.items())
        missing = [
            parameter
            for parameter, value in zip(parameters, self.translation.parameters)
            if parameter.position not in given and not parameter.implicit and value.space in (None, GLOBAL)
        ]
        if missing and self._given and self._launch:
            hint = _MERGED_PROGRAMS if self._signature.may_be_original_grid(missing) else ""
            raise InputError(self._signature.lacking(missing) + hint, self._launch.site("args"))
        binding = Binding(self.source, self.translation, lambda: self._uses, launch_file, most_blocks)
        try:
            return binding, binding.launch(self._signature, given, target.hardware.spaces)
        except InputError as error:
            raise error.at(site) from None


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
