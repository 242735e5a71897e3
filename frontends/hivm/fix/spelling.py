"""The text of the ops that a repair inserts, in custom or generic form like their neighbours."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from operator import add, floordiv, mod, mul, sub

from tiletick.frontends.hivm.fix.edits import Insertion, Point
from tiletick.frontends.hivm.fix.outline import constant
from tiletick.frontends.mlir.syntax.tree import Operation, Value
from tiletick.sim.machine.instruction import Flag, Kind

_GENERIC = re.compile(r'(?:%[^=]*=\s*)?"')
_FOLDS = {"addi": add, "subi": sub, "muli": mul, "divsi": floordiv, "remsi": mod}
_NEUTRAL = {"addi": 0, "subi": 0, "muli": 1, "divsi": 1}

Number = int | str
"""An i64: a constant, or the name of a value."""


class Speller:
    def __init__(self, text: str) -> None:
        self._text = text
        taken = set(re.findall(r"%sync\d+", text))
        self.names: Iterator[str] = (name for n in count() if (name := f"%sync{n}") not in taken)

    def at(self, point: Point) -> "Ops":
        return Ops(point, bool(_GENERIC.match(self._text, point.op.start)), self.names)


class Ops:
    """Collects the ops that go in at one point."""

    def __init__(self, point: Point, generic: bool, names: Iterator[str]) -> None:
        self._generic, self._names = generic, names
        self._ops: list[str] = []
        self._constants: dict[int, str] = {}
        self.insertion = Insertion(point, self._ops)

    def _emit(self, custom: str, generic: str) -> "Ops":
        self._ops.append(generic if self._generic else custom)
        return self

    def barrier(self, pipe: str) -> "Ops":
        return self._emit(
            f"hivm.hir.pipe_barrier[<PIPE_{pipe}>]",
            f'"hivm.hir.pipe_barrier"() <{{pipe = #hivm.pipe<PIPE_{pipe}>}}> : () -> ()',
        )

    def flag(self, kind: Kind, flag: Flag, event: Number | None = None) -> "Ops":
        """`event` takes the place of the flag's own id."""
        name = f"hivm.hir.{kind.name.lower()}_flag"
        pipes = f"<PIPE_{flag.source}>, <PIPE_{flag.target}>"
        source, target = f"set_pipe = #hivm.pipe<PIPE_{flag.source}>", f"wait_pipe = #hivm.pipe<PIPE_{flag.target}>"
        if isinstance(event, str):
            return self._emit(f"{name}[{pipes}, {event}]", f'"{name}"({event}) <{{{source}, {target}}}> : (i64) -> ()')
        static = f"<EVENT_ID{flag.id if event is None else event}>"
        return self._emit(
            f"{name}[{pipes}, {static}]",
            f'"{name}"() <{{{source}, static_event_id = #hivm.event{static}, {target}}}> : () -> ()',
        )

    def cross_core(self, kind: Kind, core: str, pipe: str, number: int, ffts: Value | None) -> "Ops":
        """`core` runs the op, and `pipe` is the one that the set follows."""
        name, core = f"hivm.hir.sync_block_{kind.name.lower()}", core.upper()
        custom = f"{name}[<{core}>, <PIPE_{pipe}>, <PIPE_S>] flag = {number}"
        properties = (
            f"pipe = #hivm.pipe<PIPE_S>, static_flag_id = {number} : i64, "
            f"tcore_type = #hivm.tcore_type<{core}>, tpipe = #hivm.pipe<PIPE_{pipe}>"
        )
        operand, type = (ffts.name, "i64") if ffts and kind is Kind.SET else ("", "")
        if kind is Kind.SET:
            custom += f" ffts_base_addr = {operand}" if operand else ""
            properties = f"operandSegmentSizes = array<i32: 0, {int(bool(operand))}>, {properties}"
        return self._emit(custom, f'"{name}"({operand}) <{{{properties}}}> : ({type}) -> ()')

    def rotating_id(self, loops: Sequence[Operation], first: int, ids: int) -> Number:
        """Numbers the iterations of a nest of `scf.for` as the compiler does to pick a slot, and takes them in turn."""
        total: Number = 0
        for loop in loops:
            lower, step = (self._widened(loop.group(name)[0]) for name in ("lowerBound", "step"))
            if total != 0:
                length = self._compute("subi", self._widened(loop.group("upperBound")[0]), lower)
                rounded_up = self._compute("addi", length, self._compute("subi", step, 1))
                total = self._compute("muli", total, self._compute("divsi", rounded_up, step))
            counter = self._widened(loop.regions[0].blocks[0].arguments[0])
            total = self._compute("addi", self._compute("divsi", self._compute("subi", counter, lower), step), total)
        return self._compute("addi", self._compute("remsi", total, ids), first)

    def _widened(self, value: Value) -> Number:
        if (known := constant(value)) is not None:
            return known
        if value.type == "i64":
            return value.name
        name, cast = next(self._names), "arith.index_cast" if value.type == "index" else "arith.extsi"
        self._emit(
            f"{name} = {cast} {value.name} : {value.type} to i64",
            f'{name} = "{cast}"({value.name}) : ({value.type}) -> i64',
        )
        return name

    def _compute(self, op: str, a: Number, b: Number) -> Number:
        if isinstance(a, int) and isinstance(b, int):
            return int(_FOLDS[op](a, b))
        if b == _NEUTRAL.get(op):
            return a
        operands, name = f"{self._named(a)}, {self._named(b)}", next(self._names)
        self._emit(f"{name} = arith.{op} {operands} : i64", f'{name} = "arith.{op}"({operands}) : (i64, i64) -> i64')
        return name

    def _named(self, number: Number) -> str:
        if isinstance(number, str):
            return number
        if number not in self._constants:
            name = self._constants[number] = next(self._names)
            self._emit(
                f"{name} = arith.constant {number} : i64",
                f'{name} = "arith.constant"() <{{value = {number} : i64}}> : () -> i64',
            )
        return self._constants[number]
