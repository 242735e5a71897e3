"""Keeps scalar variables in registers, as a compiler's back end does.

Compilers hold their loop counters in one-element `memref.alloca` buffers, and LLVM later turns those into registers.
Modelled as memory, each access would cost a trip to global memory, and no kernel could be timed without its values.
So the translation emits `ReadVariable` and `WriteVariable`, and `promote` replaces them with values that loops and
branches carry.
"""

from collections.abc import Collection, Hashable, Sequence
from math import prod

from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.tree import Operation, ShapedType
from tiletick.sim.io.source import Site
from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.control import BranchOp, CondBranchOp, ForOp, WhileOp, set_yielded, yielded
from tiletick.sim.ir.fields import Attribute, Operand
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value

_ACCESSES = {("memref.load", "memref"), ("memref.store", "memref")}

_Current = dict[Hashable, Value]
"""The value that each variable has at some point of the program."""


class ReadVariable(Op, name="read_variable"):
    variable = Attribute[Hashable]()


class WriteVariable(Op, name="write_variable"):
    value = Operand(data=True)
    variable = Attribute[Hashable]()


def find_variables(operations: Sequence[Operation], ignored_roles: Collection[str] = ()) -> set[tree.Value]:
    """The one-element stack buffers that are only loaded and stored, and are stored first on every path.

    `ignored_roles` are operands that may name a variable, since their operations are translated without them.
    """
    if not any(operation.name == "memref.alloca" for operation in operations):
        return set()
    found = {variable for operation in operations for block in operation.blocks() for variable in _initialised(block)}
    for operation in operations if found else ():
        for role, values in operation.operands.items():
            is_access = (operation.name, role) in _ACCESSES and _at_first_element(operation)
            if not (is_access or role in ignored_roles):
                found.difference_update(values)
    return found


def _initialised(block: tree.Block) -> set[tree.Value]:
    found: set[tree.Value] = set()
    unwritten: set[tree.Value] = set()
    for operation in block.operations:
        if operation.name == "memref.alloca":
            unwritten.update(filter(_is_one_element, operation.results))
        elif operation.name == "memref.store" and operation.group("memref")[0] in unwritten:
            unwritten.difference_update(operation.group("memref"))
            found.update(operation.group("memref"))
        elif unwritten:
            unwritten.difference_update(value for inner in operation.walk() for value in inner.all_operands())
    return found


def _is_one_element(buffer: tree.Value) -> bool:
    type = buffer.type
    return isinstance(type, ShapedType) and type.space is None and prod(size or 0 for size in type.shape) == 1


def _at_first_element(access: Operation) -> bool:
    return all(index.constant == 0 for index in access.group("indices"))


def promote(body: Region, site: Site) -> None:
    """Rewrites the body in place, so that it has no variable left."""
    _Promotion(site).region(body, {}, [], [])


def _written(regions: Sequence[Region]) -> _Current:
    return {op.variable: op.value for region in regions for op in region.walk() if isinstance(op, WriteVariable)}


def _fresh(variables: Sequence[Hashable], current: _Current) -> _Current:
    return {variable: Value(current[variable].type) for variable in variables}


class _Promotion:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._replaced: dict[Value, Value] = {}

    def region(self, region: Region, outer: _Current, received: Sequence[Hashable], left: Sequence[Hashable]) -> None:
        """The `received` variables become further arguments of the region, and the `left` ones further results."""
        current = dict(outer)
        passed = _written([region]) if len(region.blocks) > 1 else {}
        for variable, value in passed.items():
            if variable not in current:  # it is declared in one of the blocks, and every branch has to pass something
                current[variable] = Value(value.type)
                region.entry.ops.insert(0, Constant.build(self._site, (), [current[variable]], value=0))
        for block in region.blocks:
            arguments = _fresh(received if block is region.entry else list(passed), current)
            block.arguments = [*block.arguments, *arguments.values()]
            at_end = self._block(block, current | arguments)
            self._leave(block, [at_end[variable] for variable in passed], [at_end[variable] for variable in left])

    def _block(self, block: Block, current: _Current) -> _Current:
        kept = []
        for op in block.ops:
            op.operands = [self._replaced.get(value, value) for value in op.operands]
            if isinstance(op, ReadVariable):
                self._replaced[op.results[0]] = current[op.variable]
            elif isinstance(op, WriteVariable):
                current[op.variable] = op.value
            else:
                kept.append(op)
                if op.regions:
                    self._regions(op, current)
        block.ops = kept
        return current

    def _regions(self, op: Op, current: _Current) -> None:
        changed = [variable for variable in _written(op.regions) if variable in current]
        received = []
        if isinstance(op, ForOp | WhileOp):
            received = changed
            op.initial = [*op.initial, *(current[variable] for variable in changed)]
        for region in op.regions:
            self.region(region, current, received, changed)
        results = _fresh(changed, current)
        op.results = [*op.results, *results.values()]
        current.update(results)

    def _leave(self, block: Block, passed: Sequence[Value], left: Sequence[Value]) -> None:
        last = block.terminator
        if isinstance(last, BranchOp):
            last.passed = [*last.passed, *passed]
        elif isinstance(last, CondBranchOp):
            last.passed_if_true = [*last.passed_if_true, *passed]
            last.passed_if_false = [*last.passed_if_false, *passed]
        elif left:
            set_yielded(block, [*yielded(block), *left], self._site)
