"""The state of one stream's translation, and the means of emitting machine ops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.hivm.launcher import Fold
from tiletick.frontends.hivm.placement import SPACES
from tiletick.frontends.hivm.translation.known_attributes import unknown_attributes
from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.definitions import HIVM
from tiletick.frontends.mlir.syntax.tree import DYNAMIC, Operation, ShapedType
from tiletick.frontends.mlir.translation.storage import Storage
from tiletick.frontends.mlir.translation.variables import READ, WRITE, find_variables
from tiletick.sim.dtypes import DTYPES, I1, I64, DType
from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.limits import NESTING, OPERATIONS
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.legacy import legacy_op

_ELEMENT_TYPES = {
    **{name: dtype for name, dtype in DTYPES.items() if name[0] != "u"},
    **{f"si{dtype.bits}": dtype for dtype in DTYPES.values() if dtype.kind == "int"},
    **{f"ui{dtype.bits}": dtype for dtype in DTYPES.values() if dtype.kind == "uint"},
    "index": I64,
    "f8E4M3FN": DTYPES["f8e4m3"],
    "f8E5M2": DTYPES["f8e5m2"],
}

# What an instruction is told of its function, and the function's attribute that says so.
_FROM_FUNCTION = {"storage_aligned": "hivm.storage_aligned", "saves_ub": "hivm.enable_saving_ub"}

Rule = Callable[["Builder", Operation], Sequence[Value]]
"""Emits what an operation means, and returns the values that stand for its results."""


class Enclosing(NamedTuple):
    """An operation whose region is being translated. A counted loop gives its (index, lower, upper, step)."""

    operation: Operation
    loop: tuple[Value, Value, Value, Value] | None = None


def dtype_of(type: tree.Type) -> DType:
    if isinstance(type, str) and type.startswith("!llvm.ptr"):
        return I64
    if not isinstance(type, str) or type not in _ELEMENT_TYPES:
        raise InputError(f"values of type {type} are not modelled")
    return _ELEMENT_TYPES[type]


def memref_type(value: tree.Value) -> ShapedType:
    if not isinstance(value.type, ShapedType):
        raise InputError(f"{value.name} must be a memref, but is {value.type}")
    return value.type


class Builder:
    def __init__(self, source: KernelSource, storage: Storage, rules: Mapping[str, Rule], core: str) -> None:
        self.source = source
        self.storage = storage
        self.core = core
        self.is_shared = False
        """Whether the function holds the other kind of core's operations too."""
        self.is_final = False
        """Whether the function goes to the template library as it is: an entry whose buffers have addresses."""
        self.fold: Fold | None = None
        """Given if the engine is to know of the loop over programs."""
        self.enclosing: list[Enclosing] = []
        self.values: dict[tree.Value, Value] = {}
        self.site = Site(source.module.path)
        self.ops: list[Op] = []
        self.prologue: list[Op] = []
        self.variables = find_variables(source.operations)
        self.first_ops: dict[Operation, list[Op]] = {}
        """For each enclosing operation, the ops of the entry block of the region that is being translated."""
        self._rules = rules
        self._constants: dict[tuple[DType, str], Value] = {}
        self._blocks: dict[str, Block] = {}
        self._count = 0

    # Values

    def type_of(self, value: tree.Value) -> DType | BufferType:
        type = value.type
        if not isinstance(type, ShapedType) or type.kind != "memref":
            return dtype_of(type)
        space = self.source.spaces.of(value)
        if type.unsupported or space not in SPACES.values():
            raise InputError(f"a memref with {type.unsupported or f'the address space {space}'} is not modelled")
        return BufferType(dtype_of(type.element), type.shape, space)

    def fresh(self, values: Sequence[tree.Value]) -> list[Value]:
        return [Value(self.type_of(value), value.name) for value in values]

    def value(self, value: tree.Value) -> Value:
        if value not in self.values:
            raise InputError(f"{value.name} is used before it is defined")
        return self.values[value]

    def group(self, operation: Operation, name: str) -> list[Value]:
        return [self.value(value) for value in operation.group(name)]

    def operand(self, operation: Operation, name: str) -> Value:
        return self.value(operation.operands[name][0])

    def constant(self, number: float, dtype: DType = I64) -> Value:
        key = (dtype, repr(number))
        if key not in self._constants:
            self._constants[key] = Value(dtype)
            self.prologue.append(legacy_op("constant", self.site, (), [self._constants[key]], {"value": number}))
        return self._constants[key]

    def mixed(self, numbers: Sequence[int | None], values: Sequence[Value]) -> list[Value]:
        """`numbers` as values, taking the next of `values` for each that is dynamic."""
        wanted = sum(number in (None, DYNAMIC) for number in numbers)
        if wanted != len(values):
            raise InputError(f"{wanted} run-time sizes or offsets are needed, but {len(values)} are given")
        rest = iter(values)
        return [next(rest) if number is None or number == DYNAMIC else self.constant(number) for number in numbers]

    # Ops

    def emit(self, name: str, operands: Sequence[Value] = (), results: Sequence[Value] = (), **parts: Any) -> Op:
        self.ops.append(legacy_op(name, self.site, operands, results, **parts))
        return self.ops[-1]

    def compute(self, name: str, *operands: Value, result: Value | DType = I64, **attributes: Any) -> Value:
        result = result if isinstance(result, Value) else Value(result)
        self.emit(name, operands, [result], attributes=attributes)
        return result

    def equals(self, value: Value, number: int) -> Value:
        return self.compute("cmpi", value, self.constant(number, value.dtype), result=I1, predicate="eq")

    def as_index(self, value: Value) -> Value:
        return value if value.dtype is I64 else self.compute("index_cast", value)

    def count_runs(self, ops: list[Op]) -> Value:
        """How often the block with these ops has run before, since the kernel began."""
        before, after = Value(I64), Value(I64)
        counter = {"variable": before}
        zero, one = self.constant(0), self.constant(1)
        self.prologue.append(legacy_op(WRITE, self.site, [zero], (), counter))
        ops[:0] = [
            legacy_op(READ, self.site, (), [before], counter),
            legacy_op("addi", self.site, [before, one], [after]),
            legacy_op(WRITE, self.site, [after], (), counter),
        ]
        return before

    def function_has(self, attribute: str) -> bool:
        """Whether the function that is being translated has it, or one that it was inlined into."""
        return any(attribute in around.attributes for around, _ in self.enclosing if around.name == "func.func")

    def instruction(
        self, name: str, groups: Mapping[str, Sequence[Value]], attributes: Mapping[str, Any], *results: Value
    ) -> None:
        """An op of the target."""
        for ours, theirs in _FROM_FUNCTION.items():
            if self.function_has(theirs):
                attributes = {**attributes, ours: True}
        if self.is_final:
            attributes = {**attributes, "final": True}
        # The major release whose library of templates the op will be linked with.
        attributes = {**attributes, "release": 2 if self.source.module.is_from_release_2 else 1}
        operands = [value for values in groups.values() for value in values]
        roles = [role for role, values in groups.items() for _ in values]
        self.emit(name, operands, results, attributes=attributes, roles=roles)

    # Regions

    def nested(self, arguments: Sequence[Value], fill: Callable[[], object]) -> Block:
        """A block of whatever `fill` emits."""
        block, outer, site = Block(arguments), self.ops, self.site
        self.ops = block.ops
        fill()
        self.ops, self.site = outer, site
        return block

    def region(self, region: tree.Region, inside: Enclosing, arguments: Sequence[Value] | None = None) -> Region:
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
        self.first_ops[inside.operation] = self._blocks[order[0].label].ops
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

    def extra_block(self, block: Block) -> Block:
        """Add a block to the region that is being translated."""
        self._blocks[f"{len(self._blocks)}"] = block
        return block

    def _bind(self, names: Sequence[tree.Value], values: Sequence[Value]) -> None:
        if len(names) != len(values):
            raise InputError(f"{len(values)} values are given where {len(names)} are expected")
        self.values.update(zip(names, values))

    def _operation(self, operation: Operation) -> None:
        site = self.site = self.source.module.site(operation)
        self._count += 1
        try:
            if self._count > OPERATIONS.value:
                raise InputError(OPERATIONS.refusal("with its calls inlined, the kernel"))
            if operation.opaque or operation.name not in self._rules:
                hint = "" if operation.name in self._rules else nearest(operation.name, self._rules)
                raise InputError(f"the operation {operation.name} is not known, or not modelled{hint}")
            for name in unknown_attributes(operation) if operation.name.startswith(HIVM) else ():
                what = f"the attribute `{name}` of {operation.name} is not modelled, and may change what it does"
                self.emit("unmodelled", attributes={"what": what})
            if self.is_shared and self.source.spaces.core_of(operation) not in (None, self.core):
                results: Sequence[Value] = [self.constant(0, dtype_of(value.type)) for value in operation.results]
            else:
                results = self._rules[operation.name](self, operation)
            self._bind(operation.results, results)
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
