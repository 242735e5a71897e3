"""Which memory each memref is in and which kind of core each operation needs, also where the IR does not say."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tiletick.frontends.hivm.dialect import HIVM
from tiletick.frontends.mlir.syntax.tree import Operation, ShapedType, Value
from tiletick.sim.ir.layout import GLOBAL

CUBE, VECTOR = "cube", "vector"
SPACES = {"gm": GLOBAL, "ub": "UB", "cbuf": "L1", "ca": "L0A", "cb": "L0B", "cc": "L0C"}

_CUBE_OPERANDS = {"a": "L1", "b": "L1", "per_channel_bias": "L1", "c": "L0C"}
_CONVOLUTION_OPERANDS = {"input": "L1", "weight": "L1", "bias": "L1", "init": "L0C"}
_OPERAND_SPACES = {
    "load": {"src": GLOBAL, "dst": "UB"},
    "store": {"src": "UB", "dst": GLOBAL},
    "nd2nz": {"src": GLOBAL, "dst": "L1"},
    "nz2nd": {"src": "L1", "dst": GLOBAL},
    "fixpipe": {"src": "L0C"},
    "mmadL1": _CUBE_OPERANDS,
    "batchMmadL1": _CUBE_OPERANDS,
    **{f"Conv{rank}dL1": _CONVOLUTION_OPERANDS for rank in (1, 2, 3)},
}
_CORE_OF_KEYWORD = {
    **dict.fromkeys(("CUBE", "PIPE_M", "PIPE_MTE1", "PIPE_FIX", "ALL_CUBE", "BARRIER_CUBE"), CUBE),
    **dict.fromkeys(("VECTOR", "PIPE_V", "ALL_VECTOR", "ALL_SUB_VECTOR", "BARRIER_VECTOR"), VECTOR),
}
_CORE_ATTRIBUTES = ("tcore_type", "hivm.tcore_type", "tcoretype", "sync_block_mode", "set_pipe", "wait_pipe", "pipe")
_YIELDS = ("scf.yield", "affine.yield", "scope.return", "memref.alloca_scope.return", "func.return")


def yielded(operation: Operation) -> Iterator[list[Value]]:
    """What each of the operation's blocks hands back."""
    return (child.group("operands") for child in operation.children() if child.name in _YIELDS)


class Spaces:
    """A memref with no address space takes one from the operations that use it or any view of it.

    Failing that, an argument is in global memory and an allocation in UB.
    """

    def __init__(
        self, operations: Sequence[Operation], entries: Sequence[Operation], symbols: Mapping[str, Operation]
    ) -> None:
        self._operations, self._entries, self._symbols = operations, entries, symbols
        self._inferred: dict[Value, str] | None = None

    def of(self, value: Value) -> str:
        assert isinstance(value.type, ShapedType)
        if value.type.space is not None:
            return SPACES.get(value.type.space, value.type.space)
        if self._inferred is None:
            self._inferred = self._infer()
        return self._inferred.get(value, "UB")

    def core_of(self, operation: Operation) -> str | None:
        """None for an operation that either kind of core can run."""
        if not operation.name.startswith((HIVM, "memref.load", "memref.store", "memref.copy", "affine.", "linalg.")):
            return None
        for attribute in _CORE_ATTRIBUTES:
            keyword = operation.attributes.get(attribute)
            if isinstance(keyword, str) and keyword in _CORE_OF_KEYWORD:
                return _CORE_OF_KEYWORD[keyword]
        if operation.name.endswith("matmul"):
            return CUBE
        if operation.name.endswith(".bitcast"):
            return None
        spaces = {self.of(value) for value in operation.all_operands() if value.is_memref}
        return CUBE if spaces - {GLOBAL, "UB"} else VECTOR if "UB" in spaces else None

    def _infer(self) -> dict[Value, str]:
        links: dict[Value, list[Value]] = {}
        for operation in self._operations:
            for one, other in self._same_memory(operation):
                links.setdefault(one, []).append(other)
                links.setdefault(other, []).append(one)
        evidence = [
            (value, SPACES.get(value.type.space, value.type.space))
            for value in links
            if isinstance(value.type, ShapedType) and value.type.space
        ]
        evidence += (pair for operation in self._operations for pair in _uses(operation))
        evidence += ((value, GLOBAL) for entry in self._entries for value in entry.regions[0].blocks[0].arguments)
        # The scalar unit's stack is in global memory.
        evidence += ((value, GLOBAL) for op in self._operations if op.name == "memref.alloca" for value in op.results)
        spaces: dict[Value, str] = {}
        for start, space in evidence:
            work = [start]
            while work:
                value = work.pop()
                if value not in spaces:
                    spaces[value] = space
                    work += links.get(value, ())
        return spaces

    def _same_memory(self, operation: Operation) -> Iterator[tuple[Value, Value]]:
        operands = [value for value in operation.all_operands() if value.is_memref]
        lists = [operands, operation.results, *yielded(operation)]
        if operation.name == "func.call":
            operation = self._symbols.get(str(operation.attributes.get("callee")), operation)
            yield from zip(lists[1], next(yielded(operation), []))
            lists = [operands]
        elif operation.name == "func.func":
            lists = []
        elif not operation.regions:
            sources = operands if operation.name == "arith.select" else operands[:1]
            yield from ((source, result) for source in sources for result in operation.results if result.is_memref)
        if operation.regions:
            lists += [region.blocks[0].arguments for region in operation.regions if region.blocks]
            lists += [child.group("args") for child in operation.children() if child.name == "scf.condition"]
            rows = [row for row in ([value for value in values if value.is_memref] for values in lists) if row]
            yield from (pair for row in rows[1:] for pair in zip(rows[0], row))
            yield from _branch_arguments(operation)


def _branch_arguments(operation: Operation) -> Iterator[tuple[Value, Value]]:
    for region in operation.regions:
        arguments = {block.label: block.arguments for block in region.blocks}
        for last in (block.operations[-1] for block in region.blocks if block.operations):
            passed = [value for group, values in last.operands.items() if "Operands" in group for value in values]
            yield from zip(passed, (value for label in last.successors for value in arguments.get(label, ())))


def _uses(operation: Operation) -> Iterator[tuple[Value, str]]:
    name = operation.name.removeprefix(HIVM)
    if name in ("memref_ext.alloc_workspace", "memref.get_global", "create_sync_block_lock"):
        yield from ((result, GLOBAL) for result in operation.results)
    for group, values in operation.operands.items():
        space = "UB" if name.startswith("v") and name != "vbrc" else _OPERAND_SPACES.get(name, {}).get(group)
        yield from ((value, space) for value in values if space and value.is_memref)
