"""How the ops of a kernel nest. Two ops in one block run equally often, which is what keeps a flag balanced."""

from collections import defaultdict
from collections.abc import Iterator

from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.mlir.modules import CALL, FUNCTION, parameters_of
from tiletick.frontends.mlir.syntax.tree import Block, Operation

_LOOPS = ("scf.for", "scf.while", "scf.forall", "scf.parallel", "affine.for")


def is_loop(op: Operation) -> bool:
    return op.name in _LOOPS


class Outline:
    def __init__(self, source: KernelSource) -> None:
        self.source = source
        self.block: dict[Operation, Block] = {}
        self._parent: dict[Operation, Operation] = {}
        self._number: dict[Operation, int] = {}
        calls = defaultdict(list)
        for op in source.operations:
            for block in op.blocks():
                self.block.update(dict.fromkeys(block.operations, block))
                self._parent.update(dict.fromkeys(block.operations, op))
                self._number.update((inner, number) for number, inner in enumerate(block.operations))
            if op.name == CALL:
                calls[source.module.symbols.get(op.attributes["callee"])].append(op)
        self._only_call = {callee: callers[0] for callee, callers in calls.items() if len(callers) == 1}

    def chain(self, op: Operation) -> list[Operation]:
        """The ops around an op, outermost first, and then itself. A function called once counts as part of its call."""
        chain = [op]
        while (outer := self._parent[chain[-1]]).name != FUNCTION or outer in self._only_call:
            chain.append(self._only_call.get(outer, outer))
        return chain[::-1]

    def after(self, op: Operation) -> Iterator[Operation]:
        """The rest of its block."""
        ops = self.block[op].operations
        return (ops[number] for number in range(self._number[op] + 1, len(ops)))

    def function(self, op: Operation) -> Operation:
        while op.name != FUNCTION:
            op = self._parent[op]
        return op

    def loops(self, op: Operation) -> list[Operation]:
        return [outer for outer in self.chain(op)[:-1] if is_loop(outer)]

    def ffts(self, op: Operation) -> str:
        """The name of the argument that cross-core sets near this op should take, if there is one."""
        function = self.function(op)
        for tags, parameter in zip(function.attributes.get("arg_attrs") or (), parameters_of(function)):
            if isinstance(tags, dict) and tags.get("hacc.arg_type") == "ffts_base_address":
                return parameter.name
        return ""
