"""Which scalars depend on which, and which of them steer a program."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tiletick.sim.ir.control import yielded
from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.legacy import CONTROL_OPS, data_operands, is_target_op, makers_of, sources_of


def inductions(loop: Op, body: Region) -> dict[Value, Value]:
    """The integers that a `for` loop carries and that grow by a fixed amount, each with that amount."""
    block, makers, sources = loop.regions[0].entry, makers_of(body), sources_of(body)
    found = {}
    for value, following in zip(block.arguments[1:], yielded(block)):
        maker = makers.get(following)
        steps = [x for x in maker.operands if x is not value] if maker and maker.name == "addi" else []
        if len(steps) == 1 and reachable(steps, sources).isdisjoint(block.arguments):
            found[value] = steps[0]
    return found


class Dataflow:
    def __init__(self, body: Region) -> None:
        self._users: dict[Value, list[Value]] = defaultdict(list)
        self.branching: set[Value] = set()
        """Loop bounds and conditions."""
        self.addressing: set[Value] = set()
        """Integers that address ops and instructions take, apart from plain data."""
        self.loaded: list[Value] = []
        """Scalars that instructions return."""
        self._looks_up = any(op.attributes.get("indirect") for op in body.walk())
        """An instruction takes its addresses from memory by itself."""
        self._region(body, [])

    def downstream(self, values: Iterable[Value]) -> set[Value]:
        """`values`, and all that is computed from them."""
        return reachable(values, self._users)  # the same search, with the edges turned round

    @property
    def needs_values(self) -> bool:
        """Whether the path or an address depends on what memory holds."""
        return self._looks_up or not self.downstream(self.loaded).isdisjoint(self.branching | self.addressing)

    def _connect(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        for source, target in zip(sources, targets):
            self._users[source].append(target)

    def _region(self, region: Region, exits: list[Sequence[Value]]) -> None:
        for block in region.blocks:
            for op in block.ops:
                if op.name in ("yield", "condition"):
                    passed = op.operands[op.name == "condition" :]
                    self.branching.update(op.operands[: op.name == "condition"])
                    for targets in exits:
                        self._connect(passed, targets)
                elif op.name in CONTROL_OPS:
                    self._control(op)
                else:
                    self._plain(op)

    def _control(self, op: Op) -> None:
        if op.name == "for":
            index, *carried = op.regions[0].entry.arguments
            self.branching.update(op.operands[:3])
            self._connect([op.operands[0], op.operands[2]], [index, index])
            self._connect(op.operands[3:], carried)
            self._connect(carried, op.results)
            self._region(op.regions[0], [carried])
        elif op.name == "while":
            before, after = op.regions
            self._connect(op.operands, before.entry.arguments)
            self._region(before, [after.entry.arguments, op.results])
            self._region(after, [before.entry.arguments])
        elif op.name == "branch":
            self._connect(op.operands, op.successors[0].arguments)
        elif op.name == "cond_branch":
            self.branching.add(op.operands[0])
            for role, successor in zip(("true", "false"), op.successors):
                self._connect(op.group(role), successor.arguments)
        else:
            if op.name == "if":
                self.branching.add(op.operands[0])
            else:
                self._connect(op.operands, op.regions[0].entry.arguments)
            for region in op.regions:
                self._region(region, [op.results])

    def _plain(self, op: Op) -> None:
        scalars = [value for value in op.operands if not isinstance(value.type, BufferType)]
        if is_target_op(op):
            if not op.attributes.get("given"):  # by the host, so they are known without values
                self.loaded += [value for value in op.results if not isinstance(value.type, BufferType)]
            data = data_operands(op)
            self.addressing.update(value for value in scalars if value.dtype.kind != "float" and value not in data)
        elif any(isinstance(value.type, BufferType) for value in op.results):
            self.addressing.update(scalars)
        else:
            for operand in scalars:
                self._users[operand] += op.results
