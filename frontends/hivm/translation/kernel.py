"""A whole kernel: one stream for each kind of core."""

from collections.abc import Sequence
from typing import NamedTuple

from tiletick.frontends.hivm.dialect import HIVM
from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.hivm.launcher import Fold, find_fold
from tiletick.frontends.hivm.placement import VECTOR
from tiletick.frontends.hivm.translation import allocation, control, instructions
from tiletick.frontends.hivm.translation.known_attributes import report_unknown_attributes
from tiletick.frontends.hivm.translation.translator import StreamTranslator
from tiletick.frontends.mlir.modules import name_of, parameters_of
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation import standard
from tiletick.frontends.mlir.translation.storage import BufferRequests
from tiletick.frontends.mlir.translation.translator import Rule, dtype_of
from tiletick.sim.engine.launch import Kernel, Stream
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.values import Value


class Translation(NamedTuple):
    """The kernel's arguments are `parameters`, then the storage's on-chip addresses, then its global buffers."""

    kernel: Kernel
    parameters: list[Value]
    storage: BufferRequests
    fold: Fold | None


class _HivmTranslator(StreamTranslator):
    # Later ones take over HIVM operations that are no instruction, such as pointer_cast.
    rules = standard.RULES | instructions.RULES | control.RULES | allocation.RULES

    def translate(self, operation: Operation) -> Sequence[Value]:
        is_hivm = operation.name.startswith(HIVM) and not operation.opaque
        # Only the target knows which instructions there are.
        rule = self.rules.get(operation.name, instructions.instruction) if is_hivm else self.rule_of(operation)
        if is_hivm:
            report_unknown_attributes(self, operation)
        if self.is_shared and self.source.spaces.core_of(operation) not in (None, self.core):
            return [self.constant(0, dtype_of(value.type)) for value in operation.results]
        return rule(self, operation)

    def rule_of(self, operation: Operation) -> Rule:
        try:
            return super().rule_of(operation)
        except InputError as refusal:
            if not operation.name.startswith("hivm."):
                raise
            # It may be an instruction of the target all the same.
            raise InputError(f"{refusal.message}; an instruction is usually {HIVM}X ins(...) outs(...)") from None


def translate(source: KernelSource, text: str) -> Translation:
    module, storage, fold = source.module, BufferRequests(), find_fold(source)
    parts = [(entry, core) for entry in source.entries for core in source.cores(entry)]
    if len({core for _, core in parts}) != len(parts):
        names = " and ".join(f"@{name_of(entry)}" for entry in source.entries)
        raise module.error(source.entries[-1], f"to run together, {names} must be a cube and a vector function")
    plain_fold, is_shared = fold if fold and fold.is_plain else None, len(parts) > len(source.entries)
    parameters: list[Value] = []
    streams = []
    for entry, core in sorted(parts, key=lambda part: part[1] == VECTOR):
        translator = _HivmTranslator(source, storage, entry, core, plain_fold, is_shared=is_shared)
        try:
            parameters = parameters or translator.fresh([values[0] for values in source.parameters])
        except InputError as error:
            raise error.at(module.site(entry)) from None
        passed = {value: parameter for values, parameter in zip(source.parameters, parameters) for value in values}
        body = translator.function_body(entry, [passed[value] for value in parameters_of(entry)])
        streams.append(Stream(core, body, source.vector_cores if core == VECTOR and len(parts) == 2 else 1))
    for stream in streams:
        stream.body.entry.arguments = [*parameters, *storage.arguments]
        after_pass("hivm", stream.body)
    return Translation(Kernel(source.name, streams, {module.path: text}), parameters, storage, fold)
