"""Walks the operations of one function, and applies the rule of each."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from tiletick.frontends.mlir.modules import Module
from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.tree import DYNAMIC, Operation, ShapedType
from tiletick.frontends.mlir.translation.storage import BufferRequests
from tiletick.frontends.mlir.translation.variables import ReadVariable, WriteVariable, promote
from tiletick.sim.dtypes import DTYPES, I1, I64, DType
from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.limits import NESTING, OPERATIONS
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.arith import AddI, IndexCast
from tiletick.sim.ir.arithmetic import CmpI, Constant
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.positions import BlockIndex, PositionOp
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import BufferType, Value

_ELEMENT_TYPES = {
    **{name: dtype for name, dtype in DTYPES.items() if name[0] != "u"},
    **{f"si{dtype.bits}": dtype for dtype in DTYPES.values() if dtype.kind == "int"},
    **{f"ui{dtype.bits}": dtype for dtype in DTYPES.values() if dtype.kind == "uint"},
    "index": I64,
    "f8E4M3FN": DTYPES["f8e4m3"],
    "f8E5M2": DTYPES["f8e5m2"],
}

Rule = Callable[[Any, Operation], Sequence[Value]]
"""Takes the translator, emits what the operation means, and returns the values that stand for its results."""


class Counting(NamedTuple):
    """The index of a counted loop, and its bounds."""

    counter: Value
    lower: Value
    upper: Value
    step: Value


class Enclosing(NamedTuple):
    """An operation whose region is being translated."""

    operation: Operation
    loop: Counting | None = None


def dtype_of(type: tree.Type) -> DType:
    if isinstance(type, str):
        if type in _ELEMENT_TYPES:
            return _ELEMENT_TYPES[type]
        if type.startswith("!llvm.ptr"):
            return I64
    raise InputError(f"values of type {type} are not modelled")


def memref_type(value: tree.Value) -> ShapedType:
    if not isinstance(value.type, ShapedType):
        raise InputError(f"{value.name} must be a memref, but is {value.type}")
    return value.type


class Translator(OpBuilder, ABC):
    """The state of one stream's translation. A subclass says what depends on the machine."""

    rules: ClassVar[Mapping[str, Rule]]
    loop_mappings: ClassVar[Mapping[str, tuple[type[PositionOp], type[PositionOp]]]] = {}
    """For each `mapping` that shares a loop among cores, the ops that give a core's number and how many there are."""

    def __init__(self, module: Module, storage: BufferRequests, variables: Collection[tree.Value] = ()) -> None:
        """`variables` are the buffers to keep in registers, from `find_variables`."""
        super().__init__(Site(module.path))
        self.module = module
        self.storage = storage
        self.variables = variables
        self.enclosing: list[Enclosing] = []
        self.entry_ops: dict[Operation, list[Op]] = {}
        """For each enclosing operation, the ops of the entry block of the region that is being translated."""
        self._values: dict[tree.Value, Value] = {}
        self._prologue: list[Op] = []
        self._constants: dict[tuple[DType, str], Value] = {}
        self._blocks: dict[str, Block] = {}
        self._operations_left = OPERATIONS.value

    # What depends on the machine

    @abstractmethod
    def space_of(self, memref: tree.Value) -> str:
        """The machine's name for the memory that it is in. Raises InputError for one that is not modelled."""

    @abstractmethod
    def load_element(self, memref: Value, indices: Sequence[Value], load: Operation | None = None) -> Value:
        """Emits the instruction that reads one element. `load` is given if the input has an operation for this."""

    @abstractmethod
    def store_element(self, value: Value, memref: Value, indices: Sequence[Value], store: Operation) -> None:
        """Emits the instruction that writes one element."""

    def thread_number(self) -> Value:
        """Differs between all the threads of a launch."""
        return self.emit(BlockIndex, (), I64)

    def translate(self, operation: Operation) -> Sequence[Value]:
        return self.rule_of(operation)(self, operation)

    def rule_of(self, operation: Operation) -> Rule:
        if operation.opaque or operation.name not in self.rules:
            hint = "" if operation.name in self.rules else nearest(operation.name, self.rules)
            raise InputError(f"the operation {operation.name} is not known, or not modelled{hint}")
        return self.rules[operation.name]

    # Values

    def type_of(self, value: tree.Value) -> DType | BufferType:
        type = value.type
        if not isinstance(type, ShapedType) or type.kind != "memref":
            return dtype_of(type)
        if type.unsupported:
            raise InputError(f"a memref with {type.unsupported} is not modelled")
        space = self.space_of(value)
        return BufferType(dtype_of(type.element), type.shape, space)

    def fresh(self, values: Sequence[tree.Value]) -> list[Value]:
        return [Value(self.type_of(value), value.name) for value in values]

    def translated(self, values: Sequence[tree.Value]) -> list[Value]:
        try:
            return [self._values[value] for value in values]
        except KeyError as undefined:
            raise InputError(f"{undefined} is used before it is defined") from None

    def group(self, operation: Operation, role: str) -> list[Value]:
        return self.translated(operation.operands.get(role, ()))

    def operand(self, operation: Operation, role: str) -> Value:
        return self.translated(operation.operands[role])[0]

    def constant(self, number: float, dtype: DType = I64) -> Value:
        """Each is made once, at the start of the function."""
        key = (dtype, repr(number))
        if key not in self._constants:
            value = self._constants[key] = Value(dtype)
            self._prologue.append(Constant.build(self.site, (), [value], value=number))
        return self._constants[key]

    def mixed(self, numbers: Sequence[int | None], values: Sequence[Value]) -> list[Value]:
        """`numbers` as values, taking the next of `values` for each that is dynamic."""
        wanted = numbers.count(None) + numbers.count(DYNAMIC)
        if wanted != len(values):
            raise InputError(f"{wanted} run-time sizes or offsets are needed, but {len(values)} are given")
        rest = iter(values)
        return [next(rest) if number is None or number == DYNAMIC else self.constant(number) for number in numbers]

    def equals(self, value: Value, number: int) -> Value:
        return self.emit(CmpI, [value, self.constant(number, value.dtype)], I1, predicate="eq")

    def as_index(self, value: Value) -> Value:
        return value if value.dtype is I64 else self.emit(IndexCast, [value], I64)

    def count_runs(self, ops: list[Op]) -> Value:
        """How often the block with these ops has run before, since the kernel began."""
        before, zero, one = Value(I64), self.constant(0), self.constant(1)
        self._prologue.append(WriteVariable.build(self.site, [zero], variable=before))
        with self.region() as counting:
            self.create(ReadVariable, (), [before], variable=before)
            self.create(WriteVariable, [self.binary(AddI, before, one)], variable=before)
        ops[:0] = counting.entry.ops
        return before

    # Regions

    def function_body(self, function: Operation, arguments: Sequence[Value]) -> Region:
        """The whole stream. The caller gives its entry block the launch's arguments, and then calls `after_pass`."""
        site = self.site = self.module.site(function)
        try:
            body = self.translate_region(function.regions[0], Enclosing(function), arguments)
        except InputError as error:
            raise error.at(site) from None
        body.entry.ops[:0] = self._prologue
        if self.variables or any(isinstance(op, WriteVariable) for op in self._prologue):
            promote(body, site)
        return body

    def translate_region(
        self, region: tree.Region, inside: Enclosing, arguments: Sequence[Value] | None = None
    ) -> Region:
        """`arguments` stand for the entry block's. Without them it gets its own."""
        if not region.blocks:
            return Region([Block()])
        if len(self.enclosing) > NESTING.value:
            raise InputError(NESTING.refusal("the nesting of regions and calls"))
        outer = self.ops, self.site, self._blocks
        self.enclosing.append(inside)
        order = _in_dominance_order(region)
        self._blocks = {}
        for block in order:
            given = block is order[0] and arguments is not None
            own = [] if given else self.fresh(block.arguments)
            self._bind(block.arguments, arguments or () if given else own)
            self._blocks[block.label] = Block(own)
        self.entry_ops[inside.operation] = self._blocks[order[0].label].ops
        for block in order:
            self.ops = self._blocks[block.label].ops
            for operation in block.operations:
                self._operation(operation)
        self.enclosing.pop()
        blocks = list(self._blocks.values())
        self.ops, self.site, self._blocks = outer
        return Region(blocks)

    def successor(self, label: str) -> Block:
        if label not in self._blocks:
            raise InputError(f"there is no block {label} in this region")
        return self._blocks[label]

    def extra_block(self) -> Block:
        """Adds a block to the region that is being translated."""
        return self._blocks.setdefault(str(len(self._blocks)), Block())

    def _bind(self, names: Sequence[tree.Value], values: Sequence[Value]) -> None:
        if len(names) != len(values):
            raise InputError(f"{len(values)} values are given where {len(names)} are expected")
        self._values.update(zip(names, values))

    def _operation(self, operation: Operation) -> None:
        site = self.site = self.module.site(operation)
        self._operations_left -= 1
        try:
            if self._operations_left < 0:
                raise InputError(OPERATIONS.refusal("with its calls inlined, the kernel"))
            if self.ops and self.ops[-1].is_terminator:
                raise InputError(f"{operation.name} comes after the operation that ends its block")
            self._bind(operation.results, self.translate(operation))
        except InputError as error:
            raise error.at(site) from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # Generic form can leave out any attribute or region, or give it any type.
            raise InputError(f"{operation.name} is malformed ({type(error).__name__}: {error})", site) from None


def _in_dominance_order(region: tree.Region) -> list[tree.Block]:
    """The blocks that can be reached, each after one that leads to it, so that definitions come before uses."""
    unseen = {block.label: block for block in region.blocks[1:]}
    order = region.blocks[:1]
    for block in order:
        labels = block.operations[-1].successors if block.operations else []
        order += (unseen.pop(label) for label in labels if label in unseen)
    return order
