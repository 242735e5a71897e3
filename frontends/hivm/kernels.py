"""Finding the kernels in parsed IR: their entry functions, their cores, and what the module says about them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tiletick.frontends.hivm.dialect import HIVM
from tiletick.frontends.hivm.placement import CUBE, VECTOR, Spaces
from tiletick.frontends.mlir import modules
from tiletick.frontends.mlir.modules import FUNCTION, callees, has_body, name_of, parameters_of
from tiletick.frontends.mlir.syntax.tree import Operation, ShapedType, Value
from tiletick.sim.ir.layout import GLOBAL

_HALVES = ("_mix_aic", "_mix_aiv")
_WITHIN_CORE = {HIVM + name for name in ("set_flag", "wait_flag", "pipe_barrier")}
_CROSS_CORE = (HIVM + "sync_block_set", HIVM + "sync_block_wait", HIVM + "sync_block")
_MIX_ONE_TO_ONE = 31  # a task type; 32 is one cube core to two vector cores
_TARGET_BY_CUBE_CORES = {24: "Ascend910B1", 20: "Ascend910B3"}

_TENSOR_ADVICE = (
    "this IR is still on tensors, so it has no buffers to simulate. Dump it after bufferization: give "
    "bishengir-compile --mlir-print-ir-before=convert-hivm-to-std, or --bishengir-print-ir-after=hivm-graph-sync-solver"
    ". After `tiletick compilers add latest`, tiletick does that for a file of one kernel"
)
_REGISTER_ADVICE = (
    "this is register-based IR for the Ascend 950 (A5), which is not modelled. "
    "Compile for an A2 or A3 chip instead, for example with --target=Ascend910B1"
)
_LIBRARY_ADVICE = (
    "the HIVM operations of this IR have already become library calls. "
    "Dump it earlier: give bishengir-compile --mlir-print-ir-before=convert-hivm-to-std"
)


@dataclass
class Module(modules.Module):
    context: Module | None = None
    """For functions dumped on their own, the module that they were last seen in."""

    def origin(self, operation: Operation) -> str:
        """Triton's own library functions say less than the line of the user's kernel that calls them."""
        places = operation.origin
        return str(next((place for place in places if "triton/language/" not in place.file), places[0]))

    @cached_property
    def device_functions(self) -> list[Operation]:
        return [function for function in self.functions if function.attributes.get("hacc.function_kind") != "HOST"]

    @cached_property
    def device_figures(self) -> dict[str, Any]:
        """The entries of `dlti.target_system_spec`."""
        figures = {}
        stack = [self.attributes.get("dlti.target_system_spec")]
        for _ in range(1000):  # aliases can make a short text into a huge tree
            if not stack:
                break
            item = stack.pop()
            if isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], int | str):
                figures[str(item[0])] = item[1]
            elif isinstance(item, tuple):
                stack += item
        return figures

    @cached_property
    def target(self) -> str | None:
        named = self.attributes.get("hacc.target")
        if isinstance(named, str):
            return named
        counted = _TARGET_BY_CUBE_CORES.get(self.device_figures.get("CUBE_CORE_COUNT", 0))
        return counted or (self.context.target if self.context else None)

    @property
    def is_from_release_2(self) -> bool:
        """The IR names no release, but the final IR of 1.x has lost its `hacc.target`."""
        return {"hacc.hivmc_version", "hacc.target"} <= (self.context or self).attributes.keys()

    def host_constant(self, function_name: str) -> int | None:
        """What a HOST function returns, if it is a constant."""
        function = self.symbols.get(function_name)
        if function is None:
            return self.context.host_constant(function_name) if self.context else None
        returned = [value for op in function.walk() if op.name == "func.return" for value in op.group("operands")]
        number = returned[0].constant if len(returned) == 1 else None
        return number if number is not None and number >= 0 else None


def modules_of(path: str, operations: Sequence[Operation], context: Module | None = None) -> list[Module]:
    """The modules that hold device functions. Bare functions make one together."""
    bare, *others = Module.all_in(path, operations)
    bare.context = context
    return [module for module in (bare, *others) if module.device_functions]


@dataclass
class KernelSource:
    """One entry function, or the cube and vector halves of a MIX kernel."""

    module: Module
    name: str
    entries: Sequence[Operation]

    @cached_property
    def operations(self) -> list[Operation]:
        """Of the entries, and of all that they call."""
        return [operation for function in self.module.with_callees(self.entries) for operation in function.walk()]

    @cached_property
    def spaces(self) -> Spaces:
        return Spaces(self.operations, self.entries, self.module.symbols)

    @cached_property
    def parameters(self) -> list[list[Value]]:
        """For each argument of a launch, the entries' parameters that receive it.

        The halves of a MIX kernel get the same arguments, but each has its own on-chip ones, which go last.
        """
        first, *others = map(parameters_of, self.entries)
        shared, own = [[value] for value in first], []
        for values in others:
            for position, value in enumerate(values):
                if position >= len(shared):
                    shared.append([value])
                elif self._kind(value) == self._kind(shared[position][0]):
                    shared[position].append(value)
                elif self._kind(value)[1] not in (None, GLOBAL):
                    own.append([value])
                else:
                    cause = f"both halves of a MIX kernel get the same arguments, but argument {position} is "
                    raise self.module.error(self.entries[-1], f"{cause}{shared[position][0].type} and {value.type}")
        return shared + own

    def _kind(self, value: Value) -> tuple[object, str | None]:
        if isinstance(value.type, ShapedType):
            return (value.type.element, len(value.type.shape)), self.spaces.of(value)
        return value.type, None

    @cached_property
    def marks(self) -> dict[Value, dict[str, Any]]:
        """What `annotation.mark` says of each value."""
        marks: dict[Value, dict[str, Any]] = {}
        for operation in self.operations:
            if operation.name == "annotation.mark":
                marks.setdefault(operation.operands["src"][0], {}).update(operation.attributes)
        return marks

    @cached_property
    def counts_iterations(self) -> bool:
        """Whether multi-buffers rotate by a running count, as in release 2.1.0."""
        return any(operation.name == HIVM + "multi_buffer_counter" for operation in self.operations)

    def cores(self, entry: Operation) -> list[str]:
        """The kinds of core that run an entry: by its attribute, its name or its operations."""
        declared = entry.attributes.get("hivm.func_core_type")
        if declared in ("AIC", "AIV"):
            return [CUBE if declared == "AIC" else VECTOR]
        if name_of(entry).endswith(_HALVES):
            return [CUBE if name_of(entry).endswith(_HALVES[0]) else VECTOR]
        operations = KernelSource(self.module, self.name, [entry]).operations
        work = [operation for operation in operations if operation.name not in _WITHIN_CORE]
        kinds = ({core for core in map(self.spaces.core_of, chosen) if core} for chosen in (work, operations))
        cores = sorted(next(filter(None, kinds), [VECTOR]))
        # With no flags between cores, the sync passes have treated the function as one core's, so we do too.
        return cores if any(operation.name in _CROSS_CORE for operation in operations) else cores[:1]

    def host_constant(self, kind: str) -> int | None:
        return self.module.host_constant(f"{self.name}_infer_{kind}_function")

    @property
    def vector_cores(self) -> int:
        """How many each block of a MIX kernel has."""
        task_type = self.host_constant("task_type")
        if task_type is not None:
            return 1 if task_type == _MIX_ONE_TO_ONE else 2
        # One function for both kinds of core has not yet been divided between two vector cores, unless it says so.
        divided = any(op.name == HIVM + "get_sub_block_idx" or "mapping" in op.attributes for op in self.operations)
        return 2 if divided or len(self.entries) == 2 else 1

    def refuse_other_levels(self) -> None:
        """Raises for IR from too early or too late in the compiler, or for another instruction set."""
        module = self.module
        target = module.target or ""
        is_950 = "950" in target or "910_95" in target or module.device_figures.get("ARCH") == "dav-c310"
        for operation in self.operations:
            if is_950 or operation.name.startswith("ave.") or "hivm.vector_function" in operation.attributes:
                raise module.error(operation, _REGISTER_ADVICE)
        for operation in self.operations:
            values = parameters_of(operation) if operation in self.entries else operation.results
            on_tensors = any(isinstance(value.type, ShapedType) and value.type.kind == "tensor" for value in values)
            if on_tensors or operation.name.startswith(("tensor.", "bufferization.")):
                raise module.error(operation, _TENSOR_ADVICE)
            if operation.name == FUNCTION and not has_body(operation):
                attributes = operation.attributes
                if "hacc.always_inline" in attributes and "llvm.emit_c_interface" in attributes:
                    raise module.error(operation, _LIBRARY_ADVICE)


def _kernel_name(function: Operation) -> str:
    name = name_of(function)
    return name[: -len(_HALVES[0])] if name.endswith(_HALVES) else name


def _synchronises_cores(function: Operation) -> bool:
    return "hivm.part_of_mix" in function.attributes or any(
        op.name == HIVM + "sync_block_wait" or op.attributes.get("tsync_instr_mode") == "INTRA_BLOCK_SYNCHRONIZATION"
        for op in function.walk()
    )


def _pair_up(module: Module, functions: Sequence[Operation]) -> list[KernelSource]:
    by_name: dict[str, list[Operation]] = {}
    for function in functions:
        by_name.setdefault(_kernel_name(function), []).append(function)
    # Halves written by hand can have any names. Two functions that signal each other still belong together.
    if len(functions) == len(by_name) == 2 and any(map(_synchronises_cores, functions)):
        kernel = KernelSource(module, "+".join(by_name), functions)
        if sorted(map(kernel.cores, functions)) == [[CUBE], [VECTOR]]:
            return [kernel]
    return [KernelSource(module, name, entries[-2:]) for name, entries in by_name.items()]


def kernels_of(module: Module) -> list[KernelSource]:
    """The functions marked `hacc.entry`, or else those that nothing calls."""
    entries = [function for function in module.device_functions if "hacc.entry" in function.attributes]
    if not entries:
        called = {name for function in module.device_functions for name in callees(function)}
        entries = [function for function in module.device_functions if name_of(function) not in called]
    return _pair_up(module, entries or module.device_functions)


def kernel_named(module: Module, names: Sequence[str]) -> KernelSource | None:
    """By the kernel's name, by either half's, or by two functions that are to run as one MIX kernel."""
    wanted = {name.removeprefix("@") for name in names}
    for kernel in kernels_of(module):
        if wanted <= {kernel.name, *map(name_of, kernel.entries)}:
            return kernel
    functions = [function for function in module.device_functions if name_of(function) in wanted]
    if len(functions) != len(wanted) or not 1 <= len(functions) <= 2:
        return None
    return KernelSource(module, "+".join(dict.fromkeys(map(_kernel_name, functions))), functions)
