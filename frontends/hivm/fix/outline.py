"""How the ops of a kernel nest. Two ops in one block run equally often, which is what keeps a flag balanced."""

from collections import defaultdict

from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.mlir.modules import parameters_of
from tiletick.frontends.mlir.syntax.tree import Block, Operation, Value

_LOOPS = ("scf.for", "scf.while", "scf.forall", "scf.parallel", "affine.for")


def is_loop(op: Operation) -> bool:
    return op.name in _LOOPS


def constant(value: Value) -> int | None:
    number = value.owner.attributes.get("value") if value.owner and value.owner.name == "arith.constant" else None
    return number if isinstance(number, int) else None


class Outline:
    def __init__(self, source: KernelSource) -> None:
        self.source = source
        self.block: dict[Operation, Block] = {}
        self._parent: dict[Operation, Operation] = {}
        calls = defaultdict(list)
        for op in source.operations:
            for block in (block for region in op.regions for block in region.blocks):
                self.block.update(dict.fromkeys(block.operations, block))
                self._parent.update(dict.fromkeys(block.operations, op))
            if op.name == "func.call":
                calls[source.module.symbols.get(op.attributes["callee"])].append(op)
        self._only_call = {callee: callers[0] for callee, callers in calls.items() if len(callers) == 1}

    def chain(self, op: Operation) -> list[Operation]:
        """The ops around an op, outermost first, and then itself. A function called once counts as part of its call."""
        chain = [op]
        while (outer := self._parent[chain[-1]]).name != "func.func" or outer in self._only_call:
            chain.append(self._only_call.get(outer, outer))
        return chain[::-1]

    def function(self, op: Operation) -> Operation:
        while op.name != "func.func":
            op = self._parent[op]
        return op

    def loops(self, op: Operation) -> list[Operation]:
        return [outer for outer in self.chain(op)[:-1] if is_loop(outer)]

    def siblings(self, one: Operation, other: Operation) -> tuple[Operation, Operation] | None:
        """The two, or the ops around them, in the innermost block that holds both."""
        pairs = [(a, b) for a, b in zip(self.chain(one), self.chain(other)) if self.block[a] is self.block[b]]
        return pairs[-1] if pairs else None

    def ffts(self, op: Operation) -> Value | None:
        """The argument that cross-core sets near this op should name."""
        function = self.function(op)
        for tags, parameter in zip(function.attributes.get("arg_attrs") or (), parameters_of(function)):
            if isinstance(tags, dict) and tags.get("hacc.arg_type") == "ffts_base_address":
                return parameter
        return None
