"""Programs as text, for people to read. Nothing parses it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tiletick.sim.io.text import printable
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import BufferType, TileType, Type, Value

_LONGEST_ATTRIBUTE = 120


def print_region(region: Region) -> str:
    """One line for each op, such as `%x = load(pointer: %in, offsets: %2) : tile<256xf32>  // add.py:7`."""
    return "\n".join(_Printer().region(region, ""))


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Value | Block, str] = {}
        self._uses: Counter[str] = Counter()

    def region(self, region: Region, indent: str) -> Iterator[str]:
        for block in region.blocks:
            if block.arguments or len(region.blocks) > 1:
                arguments = ", ".join(f"{self._name(value)}: {_type(value.type)}" for value in block.arguments)
                yield f"{indent}{self._name(block)}({arguments}):"
            for op in block.ops:
                yield from self._op(op, indent + "  ")

    def _op(self, op: Op, indent: str) -> Iterator[str]:
        text = self._call(op)
        if op.results:
            text = f"{self._list(op.results)} = {text} : {', '.join(_type(value.type) for value in op.results)}"
        if op.successors:
            text += f" -> {self._list(op.successors)}"
        yield f"{indent}{text}{' {' if op.regions else ''}  // {printable(str(op.site))}"
        for region in op.regions:
            yield from self.region(region, indent)
            yield indent + ("}" if region is op.regions[-1] else "} {")

    def _call(self, op: Op) -> str:
        """An op that only computes is clear without the roles of its operands."""
        if op.pure and not op.roles:
            parts = [self._name(value) for value in op.operands]
        else:
            parts = [f"{role}: {self._list(values)}" for role, values in op.groups().items()]
        for key, value in op.attributes.items():
            if key not in op.declared_attributes or value is not op.declared_attributes[key].default:
                parts.append(f"{printable(key)}={self._attribute(value)}")
        return f"{op.name}({', '.join(parts)})"

    def _attribute(self, value: Any) -> str:
        if isinstance(value, Value):
            return self._name(value)
        return self._call(value) if isinstance(value, Op) else printable(repr(value), _LONGEST_ATTRIBUTE)

    def _list(self, items: Iterable[Value | Block]) -> str:
        return ", ".join(map(self._name, items))

    def _name(self, item: Value | Block) -> str:
        """The user's name for it if it has one, with a number to tell it from others of that name."""
        if item not in self._names:
            stem = f"%{printable(item.name).removeprefix('%')}" if isinstance(item, Value) else "^block"
            count = self._uses[stem]
            self._uses[stem] += 1
            self._names[item] = f"{stem}.{count}" if count or stem == "%" else stem
        return self._names[item]


def _type(kind: Type) -> str:
    if not isinstance(kind, TileType | BufferType):
        return kind.name
    shape = "x".join([*("?" if size is None else str(size) for size in kind.shape), kind.dtype.name])
    return f"tile<{shape}>" if isinstance(kind, TileType) else f"buffer<{shape}, {kind.space}>"
