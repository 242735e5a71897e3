"""Making one launch of a kernel: its arguments from the launch file, from the runtime's conventions or by default."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod

import numpy as np

from tiletick.frontends.hivm.defaults import Uses, shape_by_use
from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.hivm.launcher import Locks
from tiletick.frontends.hivm.signature import LOCK, WORKSPACE, KernelParameter, KernelSignature
from tiletick.frontends.hivm.translation import Translation
from tiletick.frontends.mlir.translation.allocation import static_bytes
from tiletick.frontends.mlir.translation.storage import GlobalRequest, OnChipRequest
from tiletick.frontends.mlir.translation.translator import memref_type
from tiletick.sim.dtypes import I1, I64, U8, Array, DType
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.launch_file import BufferSpec, LaunchFile
from tiletick.sim.io.signature import GRID, Given
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import converter
from tiletick.sim.ir.layout import GLOBAL, Allocation, Layout, View, layout, row_major
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import POINTER_SHIFT
from tiletick.sim.machine.hardware import SpaceSpec
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.timeline.folding import Folding

_MAX_RANDOM_BYTES = 64 << 20  # a larger buffer that no launch file describes holds zeros


class Binding:
    """Fresh buffers for one run. `outputs` tells how to read each result afterwards."""

    def __init__(
        self,
        source: KernelSource,
        translation: Translation,
        uses: Callable[[], Uses],
        launch_file: LaunchFile,
    ) -> None:
        self._source, self._translation, self._uses = source, translation, uses
        self._file = launch_file
        self._site = source.module.site(source.entries[0])
        self._blocks = prod(self._file.grid)
        self._buffers: list[Buffer] = []
        self.outputs: dict[str, Callable[[], Array]] = {}

    def launch(self, signature: KernelSignature, given: Mapping[int, Given], spaces: Sequence[SpaceSpec]) -> Launch:
        self._signature, parameters = signature, signature.parameters
        kernel, values, storage, fold = self._translation
        grid = self._grid(parameters, given) if fold else self._file.grid
        only = self._file.only_block
        if fold:
            self._blocks = min(prod(grid), fold.cores)
        if only is not None and not 0 <= only < self._blocks:
            raise InputError(f"there is no block {only}: the launch has {self._blocks}", self._file.site("only_block"))
        if fold and only is not None:
            self._blocks = only + 1  # its loop has the number of blocks compiled in, so later ones need not start
        on_chip = {p: self._on_chip(p, value, given) for p, value in zip(parameters, values) if _is_on_chip(value)}
        addresses = storage.plan(spaces, [request for request, _ in on_chip.values()])
        arguments: list[View | int | float] = []
        for parameter, value in zip(parameters, values):
            if parameter in on_chip:
                request, form = on_chip[parameter]
                space, address = request.space, addresses[request]
                allocation = Allocation(value.name, space, space, address, request.size, self._site, given=True)
                arguments.append(View(allocation, address, memref_type(parameter.declared).offset or 0, form))
            elif parameter.position in given:
                arguments.append(self._given(parameter, value, given[parameter.position]))
            else:
                arguments.append(self._default(parameter, value))
        arguments += (addresses[request] for request in storage.on_chip)
        arguments += map(self._hidden, storage.in_global.values())
        folding = None
        if fold and fold.is_plain and only is None and prod(grid) > self._blocks == fold.cores:
            own = {parameter.position for parameter in parameters if not parameter.implicit}
            others = (each for position, each in enumerate(arguments) if position not in own)
            scratch = [each.allocation.name for each in others if isinstance(each, View)]
            folding = Folding(grid, scratch, keeps_on_chip=True, batch=fold.batch, blocks=self._blocks)
        return Launch(kernel, self._blocks, arguments, self._buffers, folding=folding, only_block=only)

    def _grid(self, parameters: Sequence[KernelParameter], given: Mapping[int, Given]) -> tuple[int, int, int]:
        """The grid that the kernel is told of. Grid arguments that are given count before `grid`."""
        extents = dict(zip(GRID, self._file.grid))
        for parameter in parameters:
            if parameter.implicit in GRID and parameter.position in given:
                extent = given[parameter.position].value
                if isinstance(extent, BufferSpec) or not 1 <= extent < 1 << 31:
                    cause = "is an extent of the grid: a positive integer"
                    self._signature.refuse(parameter, given[parameter.position], cause)
                extents[parameter.implicit] = int(extent)
        x, y, z = extents.values()
        if (programs := x * y * z) >= 1 << 31:
            cause = f"@{self._source.name} counts its programs in 32 bits, which cannot hold {programs:,}"
            raise InputError(cause, self._file.site("grid"))
        return x, y, z

    def _buffer(
        self, name: str, size: int | None, fill: Callable[[], Array] | None, output: bool = False, defined: bool = True
    ) -> Buffer:
        buffer = Buffer(len(self._buffers), name, size, self._site, output=output, defined=defined, fill=fill)
        self._buffers.append(buffer)
        return buffer

    def _hidden(self, request: GlobalRequest) -> View:
        contents = request.contents
        fill = (lambda: np.frombuffer(contents, np.uint8).copy()) if contents else None
        size = len(contents) if contents else None
        return self._buffer(request.name, size, fill, defined=contents is not None).view(U8, (size or 0,))

    def _on_chip(
        self, parameter: KernelParameter, value: Value, given: Mapping[int, Given]
    ) -> tuple[OnChipRequest, Layout]:
        shape = shape_by_use(self._source, parameter.position, on_chip=True)
        if parameter.position in given:
            spec = self._signature.buffer(parameter, given[parameter.position], value.dtype)
            if spec.file:
                cause = f"is in {value.space}, which no file can fill"
                self._signature.refuse(parameter, given[parameter.position], cause)
            shape = self._shape(parameter, spec, given[parameter.position])
        form = _layout(parameter, value.dtype, shape)
        size = (((memref_type(parameter.declared).offset or 0) + form.high) * value.dtype.bits + 7) // 8
        return OnChipRequest(value.space or "", size, value), form

    # What the launch file gives

    def _given(self, parameter: KernelParameter, value: Value, given: Given) -> View | int | float:
        is_address = value.space is None and value.dtype is I64 and isinstance(given.value, BufferSpec)
        is_pointer = is_address and self._uses().reaches(value, "pointer")
        if value.space is None and not is_pointer:
            number = self._signature.number(parameter, given, value.dtype)
            with np.errstate(over="ignore"):
                converted: int | float = converter(value.dtype)(bool(number) if value.dtype is I1 else number)
            return converted
        if parameter.implicit and given.value == 0:
            return self._default(parameter, value)
        spec = self._signature.buffer(parameter, given, None if parameter.implicit or is_pointer else value.dtype)
        packed = value.dtype is I1
        fill: Callable[[], Array] | None
        fill = (lambda: np.packbits(spec.contents().reshape(-1), bitorder="little")) if packed else spec.contents
        blank = parameter.implicit is not None and spec.file is None
        if blank:
            fill = self._initial_contents(parameter, spec.nbytes)
        buffer = self._buffer(
            _label(parameter),
            (prod(spec.shape) + 7) // 8 if packed else spec.nbytes,
            fill,
            output=spec.role != "in" and not parameter.implicit,
            defined=not (blank and parameter.implicit == WORKSPACE),
        )
        if spec.role != "in":
            stored = buffer.view(spec.dtype if spec.dtype.bits >= 8 or packed else U8, spec.shape)
            self.outputs[given.key] = partial(_read, buffer, stored, spec.dtype)
        if is_pointer:
            return (buffer.number + 1) << POINTER_SHIFT
        if parameter.implicit:
            shape = tuple(size or spec.nbytes * 8 // value.dtype.bits for size in memref_type(parameter.declared).shape)
        else:
            shape = self._shape(parameter, spec, given)
        return _view(buffer, parameter, value.dtype, shape)

    def _shape(self, parameter: KernelParameter, spec: BufferSpec, given: Given) -> tuple[int, ...]:
        type = memref_type(parameter.declared)
        count, known = prod(spec.shape), prod(size for size in type.shape if size is not None)
        if len(type.shape) == len(spec.shape) and all(a in (None, b) for a, b in zip(type.shape, spec.shape)):
            return spec.shape
        if type.shape.count(None) == 1 and known and count % known == 0 and 1 in (len(type.shape), len(spec.shape)):
            return tuple(count // known if size is None else size for size in type.shape)
        # A strided view may be given the whole of the array that it is cut from.
        if None in type.shape or count < known or (count > known and type.strides is None):
            self._signature.refuse(parameter, given, f"does not fit the shape {list(spec.shape)}")
        return tuple(size or 0 for size in type.shape)

    # What it leaves out

    def _default(self, parameter: KernelParameter, value: Value) -> View | int | float:
        implicit, dtype = parameter.implicit, value.dtype
        if value.space is None:
            if implicit:
                return self._file.grid[GRID.index(implicit)] if implicit in GRID else 0
            if self._uses().reaches(value, "pointer") and dtype is I64:
                return (self._buffer(_label(parameter), None, None, output=True).number + 1) << POINTER_SHIFT
            number: int | float = converter(dtype)(self._uses().scalar(value))
            return number
        type = memref_type(parameter.declared)
        shape = shape_by_use(self._source, parameter.position, on_chip=False)
        size = None if None in (type.offset, *(type.strides or ())) else static_bytes(type)
        if implicit:
            size = self._implicit_size(implicit, dtype) if size is None else size
            contents = self._initial_contents(parameter, size or 0)
            return _view(self._buffer(implicit, size, contents, defined=implicit != WORKSPACE), parameter, dtype, shape)
        fill = None
        if size and size <= _MAX_RANDOM_BYTES and dtype.bits >= 8:
            fill = BufferSpec(str(parameter.position), dtype, (size * 8 // dtype.bits,), "inout", self._site).contents
        buffer = self._buffer(_label(parameter), size, fill, output=True)
        view = _view(buffer, parameter, dtype, shape)
        if size is not None:
            self.outputs[str(parameter.position)] = partial(_read, buffer, view, dtype)
        return view

    def _implicit_size(self, implicit: str, dtype: DType) -> int | None:
        """In bytes, from the module's HOST functions."""
        if implicit == LOCK and (locks := Locks.of(self._source, self._blocks)):
            return locks.nbytes
        elements = self._source.host_constant("workspace_shape") if implicit == WORKSPACE else None
        return None if elements is None else elements * self._blocks * dtype.bits // 8

    def _initial_contents(self, parameter: KernelParameter, size: int) -> Callable[[], Array] | None:
        locks = Locks.of(self._source, self._blocks) if parameter.implicit == LOCK else None
        return partial(locks.contents, size) if locks and locks.unordered else None


def _is_on_chip(value: Value) -> bool:
    return value.space not in (None, GLOBAL)


def _label(parameter: KernelParameter) -> str:
    return parameter.declared.name if parameter.declared.name[1:] == parameter.name else parameter.name


def _layout(parameter: KernelParameter, dtype: DType, shape: tuple[int, ...]) -> Layout:
    """Strides that the type leaves open are as tight as the inner ones allow."""
    declared = memref_type(parameter.declared).strides
    if declared is None or len(declared) != len(shape):
        return layout(dtype, shape, row_major(shape))
    strides, inner = [], 1
    for size, stride in zip(reversed(shape), reversed(declared)):
        strides.append(inner if stride is None else stride)
        inner = max(inner, size * strides[-1])
    return layout(dtype, shape, tuple(reversed(strides)))


def _view(buffer: Buffer, parameter: KernelParameter, dtype: DType, shape: tuple[int, ...]) -> View:
    return View(buffer.allocation, 0, memref_type(parameter.declared).offset or 0, _layout(parameter, dtype, shape))


def _read(buffer: Buffer, stored: View, dtype: DType) -> Array:
    return np.array(buffer.memory.read(stored), dtype.numpy)
