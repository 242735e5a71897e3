"""Keeps scalar variables in registers, as the compiler's back end does.

The compiler holds its loop counters in one-element `memref.alloca` buffers, and LLVM later turns those into registers.
Modelled as memory, each access would cost a trip to global memory, and no kernel could be timed without its values.
So the translation emits `read_variable` and `write_variable`, and `promote` replaces them with values that loops and
branches carry.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod

from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.tree import Operation, ShapedType
from tiletick.sim.io.source import Site
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import legacy_op

READ, WRITE = "read_variable", "write_variable"

_ACCESSES = {("memref.load", "memref"), ("memref.store", "memref")}
_MENTIONS = {"ping_pong_signal"}
"""Operands that name a variable, but whose ops are modelled without it."""

_Current = dict[Hashable, Value]
"""The value that each variable has at some point of the program."""


def find_variables(operations: Sequence[Operation]) -> set[tree.Value]:
    """The one-element stack buffers that are only loaded and stored, and are stored first on every path."""
    found = set()
    for block in (block for operation in operations for region in operation.regions for block in region.blocks):
        found |= _initialised(block)
    for operation in operations if found else ():
        for role, values in operation.operands.items():
            if role not in _MENTIONS and not ((operation.name, role) in _ACCESSES and _at_first_element(operation)):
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
            unwritten.difference_update(
                value for inner in operation.walk() for values in inner.operands.values() for value in values
            )
    return found


def _is_one_element(buffer: tree.Value) -> bool:
    type = buffer.type
    return isinstance(type, ShapedType) and type.space is None and prod(size or 0 for size in type.shape) == 1


def _at_first_element(access: Operation) -> bool:
    makers = [index.owner for index in access.group("indices")]
    return all(maker and maker.name == "arith.constant" and maker.attributes.get("value") == 0 for maker in makers)


def promote(body: Region, site: Site) -> None:
    """Rewrites the body in place, so that it has no variable left."""
    if any(op.name == WRITE for op in body.walk()):
        _Promotion(site).region(body, {}, [], [])


def _written(regions: Sequence[Region]) -> _Current:
    writes = (op for region in regions for op in region.walk() if op.name == WRITE)
    return {op.attributes["variable"]: op.operands[0] for op in writes}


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
                region.entry.ops.insert(0, legacy_op("constant", self._site, (), [current[variable]], {"value": 0}))
        for block in region.blocks:
            arguments = _fresh(received if block is region.entry else list(passed), current)
            block.arguments = [*block.arguments, *arguments.values()]
            at_end = self._block(block, current | arguments)
            self._leave(block, [at_end[variable] for variable in passed], [at_end[variable] for variable in left])

    def _block(self, block: Block, current: _Current) -> _Current:
        kept = []
        for op in block.ops:
            op.operands = [self._replaced.get(value, value) for value in op.operands]
            if op.name == READ:
                self._replaced[op.results[0]] = current[op.attributes["variable"]]
            elif op.name == WRITE:
                current[op.attributes["variable"]] = op.operands[0]
            else:
                kept.append(op)
                self._regions(op, current)
        block.ops = kept
        return current

    def _regions(self, op: Op, current: _Current) -> None:
        changed = [variable for variable in _written(op.regions) if variable in current]
        is_loop = op.name in ("for", "while")
        for region in op.regions:
            self.region(region, current, changed if is_loop else [], changed)
        if is_loop:
            op.operands = [*op.operands, *(current[variable] for variable in changed)]
        results = _fresh(changed, current)
        op.results = [*op.results, *results.values()]
        current.update(results)

    def _leave(self, block: Block, passed: Sequence[Value], left: Sequence[Value]) -> None:
        last = block.ops[-1] if block.ops else None
        if last and last.name == "branch":
            last.operands = [*last.operands, *passed]
        elif last and last.name == "cond_branch":
            last.operands = [*last.operands, *passed, *passed]
            last.roles = [*last.roles, *["true"] * len(passed), *["false"] * len(passed)]
        elif last and last.name in ("yield", "condition"):
            last.operands = [*last.operands, *left]
        elif left:
            block.ops.append(legacy_op("yield", self._site, left))
