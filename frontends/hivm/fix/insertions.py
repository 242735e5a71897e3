"""The ops that a repair inserts, in custom or generic form like their neighbours."""

import re
from collections.abc import Sequence
from itertools import count
from operator import add, floordiv, mod, mul, sub

from tiletick.frontends.hivm.fix.edits import Insertion, Place
from tiletick.frontends.hivm.fix.outline import Outline
from tiletick.frontends.hivm.fix.slots import selected
from tiletick.frontends.hivm.printer import Printer, Typed
from tiletick.frontends.mlir.syntax.tree import Operation, Value
from tiletick.sim.machine.instruction import Flag, Kind

_GENERIC = re.compile(r'(?:%[^=]*=\s*)?"')
_FOLDS = {"addi": add, "subi": sub, "muli": mul, "divsi": floordiv, "remsi": mod}
_NEUTRAL = {"addi": 0, "subi": 0, "muli": 1, "divsi": 1}

Number = int | Typed
"""An i64: a constant, or a value of the text."""


class SyncPrinter:
    """One for the whole text, so that the values which it adds get names of their own."""

    def __init__(self, text: str) -> None:
        self._text = text
        taken = set(re.findall(r"%sync\d+", text))
        self._names = (name for number in count() if (name := f"%sync{number}") not in taken)

    def at(self, point: Place) -> Printer:
        return Printer(self._names, generic=bool(_GENERIC.match(self._text, point.op.start)))

    def barrier(self, point: Place, pipe: str) -> Insertion:
        printer = self.at(point)
        printer.barrier(pipe)
        return Insertion(point, printer.lines)

    def flag(self, point: Place, kind: Kind, *flags: Flag, event: Number | None = None) -> Insertion:
        """`event` takes the place of a flag's own id."""
        printer = self.at(point)
        for flag in flags:
            printer.flag(kind, flag.source, flag.target, flag.id if event is None else event)
        return Insertion(point, printer.lines)

    def cross_core(
        self, outline: Outline, point: Place, kind: Kind, core: str, pipe: str, flag: Flag, times: int = 1
    ) -> Insertion:
        """`core` runs the op, and `pipe` is the one that the set follows."""
        printer = self.at(point)
        for _ in range(times):
            printer.cross_core(kind, core, pipe, flag.id, outline.ffts(point.op))
        return Insertion(point, printer.lines)


def rotating_id(loops: Sequence[Operation], ids: int, printer: Printer, first: int) -> Number:
    """Numbers the iterations of a nest of `scf.for` as the compiler does to pick a slot, and takes the ids in turn."""
    arithmetic = _Arithmetic(printer)
    widened, compute = arithmetic.widened, arithmetic.compute
    total: Number = 0
    for loop in loops:
        lower, step = (widened(loop.group(role)[0]) for role in ("lowerBound", "step"))
        if total != 0:
            length = compute("subi", widened(loop.group("upperBound")[0]), lower)
            rounded_up = compute("addi", length, compute("subi", step, 1))
            total = compute("muli", total, compute("divsi", rounded_up, step))
        counter = widened(loop.regions[0].blocks[0].arguments[0])
        total = compute("addi", compute("divsi", compute("subi", counter, lower), step), total)
    return compute("addi", compute("remsi", total, ids), first)


def slot_id(choice: Value, printer: Printer, first: int) -> Number:
    """Picks an id by the very conditions that pick a slot, so the two agree however the loops are bounded."""
    arithmetic, ids = _Arithmetic(printer), count(first)

    def chosen(value: Value) -> Typed:
        if not (parts := selected(value)):
            return arithmetic.written(next(ids))
        condition, *slots = parts
        return printer.select(Typed(condition.name, "i1"), *map(chosen, slots))

    return chosen(choice)


class _Arithmetic:
    """On i64. It writes only what it cannot fold."""

    def __init__(self, printer: Printer) -> None:
        self._printer = printer
        self._constants: dict[int, Typed] = {}

    def widened(self, value: Value) -> Number:
        if value.constant is not None:
            return value.constant
        written = Typed(value.name, str(value.type))
        if value.type == "i64":
            return written
        return self._printer.cast("index_cast" if value.type == "index" else "extsi", written, "i64")

    def compute(self, op: str, a: Number, b: Number) -> Number:
        if isinstance(a, int) and isinstance(b, int):
            return int(_FOLDS[op](a, b))
        return a if b == _NEUTRAL.get(op) else self._printer.binary(op, self.written(a), self.written(b))

    def written(self, number: Number) -> Typed:
        if isinstance(number, Typed):
            return number
        if number not in self._constants:
            self._constants[number] = self._printer.constant(number, "i64")
        return self._constants[number]
