"""Holds a program to the declarations of its ops, and to the rules of SSA. Tests run it after every pass."""

from collections.abc import Iterator

from tiletick.sim.ir.fields import REQUIRED
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.unbound import UnboundOp
from tiletick.sim.ir.values import Value


class InvalidProgram(Exception):
    pass


def verify(after: str, body: Region) -> None:
    """`after` names the pass that made it."""
    for op, problem in _Verifier().region(body):
        raise InvalidProgram(f"after {after}, `{op.name}` at {op.site}: {problem}")


class _Verifier:
    def __init__(self) -> None:
        self._defined: set[Value] = set()
        self._visible: set[Value] = set()

    def region(self, region: Region) -> Iterator[tuple[Op, str]]:
        """Among the blocks of one region, dominance is not checked: any block may use the values of another."""
        own = [value for block in region.blocks for value in _definitions(block)]
        for block in region.blocks:
            self._visible.update(own if block is not region.entry else block.arguments)
            for op in block.ops:
                for problem in self._placement(op, block, region):
                    yield op, problem
                for problem in _against_declaration(op):
                    yield op, problem
                for inner in op.regions:
                    yield from self.region(inner)
                self._visible.update(op.results)
        self._visible.difference_update(own)

    def _placement(self, op: Op, block: Block, region: Region) -> Iterator[str]:
        for value in op.operands:
            if value not in self._visible:
                yield f"its operand {value.name or op.operands.index(value)} is not defined before it"
        for value in op.results:
            if value in self._defined:
                yield "its result is defined twice"
            self._defined.add(value)
        if op.is_terminator and op is not block.ops[-1]:
            yield "it must be the last op of its block"
        if any(successor not in region.blocks[1:] for successor in op.successors):
            yield "it must go to a block of its own region, and not to the entry"


def _definitions(block: Block) -> list[Value]:
    return [*block.arguments, *(value for op in block.ops for value in op.results)]


def _against_declaration(op: Op) -> Iterator[str]:
    if op.roles and len(op.roles) != len(op.operands):
        yield f"it has {len(op.roles)} roles for {len(op.operands)} operands"
    elif not isinstance(op, UnboundOp):
        malformed = [*_operand_problems(op), *_attribute_problems(op)]
        yield from malformed or op.problems()


def _operand_problems(op: Op) -> Iterator[str]:
    declared = op.declared_operands
    for role in op.roles:
        if role not in declared:
            yield f"it declares no operand `{role}`"
    counts = {role: len(op.positions(role)) for role in declared}
    for role, count in counts.items():
        if not declared[role].least <= count <= declared[role].most:
            yield f"it has {count} operands as `{role}`"
    if sum(counts.values()) != len(op.operands):
        yield f"its {len(op.operands)} operands do not fit the roles {', '.join(declared)}"


def _attribute_problems(op: Op) -> Iterator[str]:
    for key, declared in op.declared_attributes.items():
        if declared.default is REQUIRED and key not in op.attributes:
            yield f"it lacks the attribute `{key}`"
    for key in () if op.open_attributes else op.attributes:
        if key not in op.declared_attributes:
            yield f"it declares no attribute `{key}`"
