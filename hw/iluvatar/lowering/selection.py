"""From a tile program to a machine program of the same shape. Scalars stay scalar ops.

    lanes(*operands) {op, steers}   the values of one tile op; `steers` if an address or a branch needs them
    known {value}                   a tile that follows from constants alone
    issue {name, work}              the instructions of the `lanes` and `known` ops of one source line
    fresh(buffer) {layout}          a shared buffer begins its life
    turn(pointer) {spins}           before a scalar atomic or a volatile load, which must see memory as it is by then

Memory, pipe and barrier ops keep their names, with their operands' roles in the attribute `roles`, and the tile
program's op in `source`.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tiletick.hw.iluvatar.chip import Chip
from tiletick.hw.iluvatar.costs.arithmetic import Surroundings, Work, work_of
from tiletick.hw.iluvatar.costs.warps import Warps
from tiletick.sim.dtypes import I32, I64, DType
from tiletick.sim.io.source import Site
from tiletick.sim.ir.control import yielded
from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import all_blocks, walk
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import (
    PURE,
    SCALAR_OPS,
    VALUE_OPS,
    declared,
    is_target_op,
    legacy_op,
    sources_of,
    tile_function,
    users_of,
)

_MAX_FOLDED_ELEMENTS = 1 << 16
_DATA_ROLES = ("value", "other", "compare")
_IDLE = (*PURE, "while", "yield", "condition", "barrier", "await", "meet")
_ONLY_DATA = (*VALUE_OPS, "operand", "yield", "print", "assert", "scope", "partitions", "while")


def steering_values(body: Region) -> set[Value]:
    """What addresses, masks and branches are made from."""
    seeds: list[Value] = []
    for op in body.walk():
        if op.name == "gather":
            seeds.append(op.operands[1])
        elif op.name in ("for", "condition", "write"):
            seeds += op.operands[: 3 if op.name == "for" else 1]
        elif op.roles:
            seeds += [value for value, role in zip(op.operands, op.roles) if role not in _DATA_ROLES]
        elif op.name not in _ONLY_DATA:
            seeds += op.operands
    return reachable(seeds, sources_of(body))


def is_signal(op: Op) -> bool:
    """Whether an op may be how threads tell each other something: one word, read or changed atomically."""
    one_word = op.name in ("atomic", "load") and prod(op.results[0].shape) == 1
    return one_word and (op.name == "atomic" or bool(op.attributes.get("volatile")))


def spinning(body: Region) -> set[Op]:
    """The polls whose `while` does nothing else, so that it can only go on once the word has changed."""
    polls, sources = set(), sources_of(body)
    for loop in (op for op in body.walk() if op.name == "while"):
        acting = [op for op in walk(loop) if op.name not in _IDLE]
        if len(acting) == 1 and is_signal(acting[0]):
            carried = set(loop.regions[0].entry.arguments)
            # What is carried on must come from the poll alone. A count of tries, say, could end the loop by itself.
            cut = {value: given for value, given in sources.items() if value not in carried}
            if carried.isdisjoint(reachable([*yielded(loop.regions[1].entry), *acting[0].operands], cut)):
                polls.add(acting[0])
    return polls


class Selection:
    def __init__(self, body: Region, chip: Chip, grid: Sequence[int], addresses: dict[Value, int]) -> None:
        self._chip, self._grid, self._addresses = chip, grid, addresses
        self._steering, self._spinning, self._users = steering_values(body), spinning(body), users_of(body)
        self._known: dict[Value, Any] = {}
        self._surroundings = Surroundings(self._users, self._known)
        loads = (op for op in body.walk() if op.name in ("load", "read", "atomic"))
        self.needs_values = any(op.results[0] in self._steering for op in loads)
        """Whether an address or a branch depends on what memory holds."""
        self.scratch_bytes = 0
        """The most shared memory that one op borrows."""

    def run(self, body: Region, warps: int) -> Region:
        machine = self._region(body, warps)
        used = users_of(machine)
        for block in all_blocks(machine.entry):
            block.ops = [op for op in block.ops if op.name != "known" or op.results[0] in used]
        return machine

    def _region(self, region: Region, warps: int) -> Region:
        ops: list[Op] = []
        line: list[tuple[Op, Work]] = []
        for op in region.entry.ops:
            on_tiles = op.name in (*VALUE_OPS, "operand") and any(v.shape for v in (*op.operands, *op.results))
            scalar = not on_tiles and (op.name in PURE or op.name == "meet")
            if line and not scalar and (not on_tiles or op.site[:2] != line[0][0].site[:2]):
                ops += _issue(line)
            if on_tiles:
                line.append((op, work_of(op, Warps(warps, self._chip.sm_lanes), self._chip, self._surroundings)))
                self.scratch_bytes = max(self.scratch_bytes, line[-1][1].scratch)
                ops.append(self._tile_op(op))
            else:
                ops += self._other(op, warps)
        return Region([Block(region.entry.arguments, ops + _issue(line))])

    def _fold(self, op: Op) -> bool:
        result = op.results[0]
        if len(op.results) > 1 or prod(result.shape) > _MAX_FOLDED_ELEMENTS or op.name not in VALUE_OPS:
            return False
        if all(value in self._known for value in op.operands):
            try:
                with np.errstate(all="ignore"):
                    self._known[result] = tile_function(op)(*(self._known[value] for value in op.operands))
            except IndexError:
                return False  # a fault only if the op is reached
        return result in self._known

    def _tile_op(self, op: Op) -> Op:
        if self._fold(op) and op.results[0].shape and op.name != "gather":
            return legacy_op("known", op.site, (), op.results, {"value": self._known[op.results[0]]})
        attributes = {"op": op, "steers": not self._steering.isdisjoint(op.results)}
        return legacy_op("lanes", op.site, op.operands, op.results, attributes, ["src"] * len(op.operands))

    def _other(self, op: Op, warps: int) -> list[Op]:
        if op.regions:
            counts = [warps, *op.attributes["warps"]] if op.name == "partitions" else [warps] * len(op.regions)
            return [replace(op, regions=[self._region(*pair) for pair in zip(op.regions, counts)])]
        if op.name == "constant" or op.name in SCALAR_OPS:
            self._fold(op)
        if op.name in ("program_id", "num_programs"):
            return self._position(op)
        if op.name == "alloc":
            return self._alloc(op)
        if not is_target_op(op):
            return [op]
        attributes = {**op.attributes, "roles": tuple(op.roles), "source": op}
        if op.name == "atomic":  # one thread does it, and hands its result round through shared memory and a barrier
            attributes["broadcasts"] = not op.results[0].shape and bool(self._users.get(op.results[0]))
        if op.name == "copy":
            attributes["drains"] = any(mask not in self._known for mask in op.group("mask"))
        machine = replace(op, attributes=attributes, roles=["src"] * len(op.operands))
        if op.name == "pipe_close":  # it takes the slot first, as any writer does
            return [replace(machine).become(declared("pipe_acquire")), machine]
        if op.name == "pipe_wait":  # the tag is read once the wait is over
            return [replace(machine, results=()), replace(machine).become(declared("pipe_closed"))]
        if not is_signal(op):
            return [machine]
        place = op.operands[: 1 + ("offsets" in op.roles)]
        turn = legacy_op("turn", op.site, place, (), {"spins": op in self._spinning}, ["src"] * len(place))
        return [turn, machine]

    def _position(self, op: Op) -> list[Op]:
        """Blocks are numbered with x fastest, which is the order in which a GPU starts them."""
        axis, site = op.attributes["axis"], op.site
        if op.name == "num_programs":
            return [_constant(site, self._grid[axis], op.results[0])]
        block, inner, size, quotient = (Value(I32) for _ in range(4))
        return [
            legacy_op("block_index", site, (), [block]),
            _constant(site, prod(self._grid[:axis]), inner),
            _constant(site, self._grid[axis], size),
            legacy_op("divsi", site, [block, inner], [quotient]),
            legacy_op("remsi", site, [quotient, size], op.results),
        ]

    def _alloc(self, op: Op) -> list[Op]:
        (buffer,) = op.results
        buffer.name = buffer.name or f"the buffer of line {op.site.line}"
        numbers = [_constant(op.site, n, Value(I64)) for n in (self._addresses[buffer], *buffer.sizes)]
        return [
            *numbers,
            legacy_op("allocate", op.site, [number.results[0] for number in numbers], [buffer]),
            legacy_op("fresh", op.site, [buffer], (), {"layout": op.attributes.get("layout")}),
        ]


def _constant(site: Site, number: int, result: Value) -> Op:
    assert isinstance(result.type, DType)
    return legacy_op("constant", site, (), [result], {"value": number})


def _issue(line: list[tuple[Op, Work]]) -> list[Op]:
    """Empties the list. The instructions are named after the line's costliest op."""
    if not line:
        return []
    op = max(line, key=lambda pair: pair[1].instructions)[0]
    work = sum((work for _, work in line), Work())
    line.clear()
    name = op.attributes.get("from") or op.name
    return [legacy_op("issue", op.site, attributes={"name": name, "work": work})] if work.instructions else []
