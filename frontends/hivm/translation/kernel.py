"""A whole kernel: one stream for each kind of core."""

from __future__ import annotations

from typing import NamedTuple

from tiletick.frontends.hivm.kernels import KernelSource, name_of, parameters_of
from tiletick.frontends.hivm.launcher import Fold, find_fold
from tiletick.frontends.hivm.placement import VECTOR
from tiletick.frontends.hivm.translation import allocation, instructions
from tiletick.frontends.mlir.translation import affine, control, scalar, views
from tiletick.frontends.mlir.translation.storage import Storage
from tiletick.frontends.mlir.translation.translator import Builder, Enclosing
from tiletick.frontends.mlir.translation.variables import promote
from tiletick.sim.engine.launch import Kernel, Stream
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.values import Value

# Later ones take over HIVM operations that are no instruction, such as pointer_cast.
RULES = instructions.RULES | scalar.RULES | affine.RULES | control.RULES | views.RULES | allocation.RULES


class Translation(NamedTuple):
    """The kernel's arguments are `parameters`, then the storage's on-chip addresses, then its global buffers."""

    kernel: Kernel
    parameters: list[Value]
    storage: Storage
    fold: Fold | None


def translate(source: KernelSource, text: str) -> Translation:
    module, storage, fold = source.module, Storage(), find_fold(source)
    parts = [(entry, core) for entry in source.entries for core in source.cores(entry)]
    if len({core for _, core in parts}) != len(parts):
        names = " and ".join(f"@{name_of(entry)}" for entry in source.entries)
        raise module.error(source.entries[-1], f"to run together, {names} must be a cube and a vector function")
    parameters: list[Value] = []
    streams = []
    for entry, core in sorted(parts, key=lambda part: part[1] == VECTOR):
        builder = Builder(source, storage, RULES, core)
        builder.is_shared = len(parts) > len(source.entries)
        builder.is_final = "hacc.entry" in entry.attributes and all(op.name != "memref.alloc" for op in entry.walk())
        builder.fold = fold if fold and fold.is_plain else None
        builder.site = module.site(entry)
        try:
            parameters = parameters or builder.fresh([values[0] for values in source.parameters])
            passed = {value: parameter for values, parameter in zip(source.parameters, parameters) for value in values}
            body = builder.region(entry.regions[0], Enclosing(entry), [passed[value] for value in parameters_of(entry)])
        except InputError as error:
            raise error.at(module.site(entry)) from None
        body.entry.ops[:0] = builder.prologue
        promote(body, module.site(entry))
        streams.append(Stream(core, body, source.vector_cores if core == VECTOR and len(parts) == 2 else 1))
    hidden = [*(request.address for request in storage.on_chip), *(each.view for each in storage.in_global.values())]
    for stream in streams:
        stream.body.entry.arguments = [*parameters, *hidden]
    return Translation(Kernel(source.name, streams, {module.path: text}), parameters, storage, fold)
