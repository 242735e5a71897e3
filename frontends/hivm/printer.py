"""Writes HIVM text, one op a line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from typing import NamedTuple

from tiletick.sim.machine.instruction import Kind

_INDENT = "  "


class Typed(NamedTuple):
    """A value of the text."""

    name: str
    type: str


def memref(shape: Sequence[int | str], element: str, space: str, strides: Sequence[int] = ()) -> str:
    """With strides, the offset is dynamic."""
    layout = f"strided<{list(strides)}, offset: ?>, " if strides else ""
    return f"memref<{'x'.join(map(str, shape))}x{element}, {layout}#hivm.address_space<{space}>>"


def function(name: str, parameters: Sequence[Typed], lines: Sequence[str], attributes: str = "") -> str:
    signature = ", ".join(f"{parameter.name}: {parameter.type}" for parameter in parameters)
    head = f"func.func @{name}({signature}){f' attributes {{{attributes}}}' if attributes else ''} {{"
    return "\n".join([head, *(_INDENT + line for line in (*lines, "return")), "}\n"])


def _typed_list(values: Sequence[Typed]) -> str:
    return f"{', '.join(value.name for value in values)} : {', '.join(value.type for value in values)}"


class Printer:
    """A method that takes a `name` gives it to its result, in place of the next of `names`."""

    def __init__(self, names: Iterator[str] | None = None, *, generic: bool = False) -> None:
        """`generic` asks for generic form. Only constants, casts, arithmetic, selects and sync have one here."""
        self.lines: list[str] = []
        self.names = names or (f"%v{number}" for number in count(1))
        self._generic = generic
        self._depth = 0

    def _write(self, custom: str, generic: str = "") -> None:
        assert generic or not self._generic
        self.lines.append(_INDENT * self._depth + (generic if self._generic else custom))

    def _define(self, type: str, custom: str, generic: str = "", name: str = "") -> Typed:
        name = name or next(self.names)
        self._write(f"{name} = {custom}", generic and f"{name} = {generic}")
        return Typed(name, type)

    # Scalars

    def constant(self, literal: int | str, type: str = "index", name: str = "") -> Typed:
        value = literal if type == "i1" else f"{literal} : {type}"
        generic = f'"arith.constant"() <{{value = {value}}}> : () -> {type}'
        return self._define(type, f"arith.constant {value}", generic, name)

    def cast(self, op: str, value: Typed, type: str, name: str = "") -> Typed:
        generic = f'"arith.{op}"({value.name}) : ({value.type}) -> {type}'
        return self._define(type, f"arith.{op} {value.name} : {value.type} to {type}", generic, name)

    def binary(self, op: str, a: Typed, b: Typed, name: str = "") -> Typed:
        generic = f'"arith.{op}"({a.name}, {b.name}) : ({a.type}, {b.type}) -> {a.type}'
        return self._define(a.type, f"arith.{op} {a.name}, {b.name} : {a.type}", generic, name)

    def compare(self, predicate: str, a: Typed, b: Typed, name: str = "") -> Typed:
        return self._define("i1", f"arith.cmpi {predicate}, {a.name}, {b.name} : {a.type}", name=name)

    def select(self, condition: Typed, a: Typed, b: Typed) -> Typed:
        operands = f"{condition.name}, {a.name}, {b.name}"
        generic = f'"arith.select"({operands}) : (i1, {a.type}, {b.type}) -> {a.type}'
        return self._define(a.type, f"arith.select {operands} : {a.type}", generic)

    def affine(self, expression: str, *symbols: Typed) -> Typed:
        """The expression calls the symbols s0, s1 and so on."""
        inputs = ", ".join(f"s{number}" for number in range(len(symbols)))
        operands = ", ".join(symbol.name for symbol in symbols)
        return self._define("index", f"affine.apply affine_map<()[{inputs}] -> ({expression})>()[{operands}]")

    def block_index(self) -> Typed:
        return self._define("i64", "hivm.hir.get_block_idx -> i64")

    # Buffers and instructions

    def pointer_cast(self, addresses: Sequence[Typed], type: str, name: str = "") -> Typed:
        """Several addresses make a multi-buffer."""
        operands = ", ".join(address.name for address in addresses)
        buffer = self._define(type, f"hivm.hir.pointer_cast({operands}) : {type}", name=name)
        if len(addresses) > 1:
            self._write(f"annotation.mark {buffer.name} {{hivm.multi_buffer = {len(addresses)} : i32}} : {type}")
        return buffer

    def view(self, source: Typed, offset: Typed, shape: Sequence[int], strides: Sequence[int], type: str) -> Typed:
        layout = f"offset: [{offset.name}], sizes: {list(shape)}, strides: {list(strides)}"
        return self._define(type, f"memref.reinterpret_cast {source.name} to {layout} : {source.type} to {type}")

    def load_element(self, buffer: Typed, index: Typed, type: str, name: str = "") -> Typed:
        return self._define(type, f"memref.load {buffer.name}[{index.name}] : {buffer.type}", name=name)

    def store_element(self, value: Typed, buffer: Typed, index: Typed) -> None:
        self._write(f"memref.store {value.name}, {buffer.name}[{index.name}] : {buffer.type}")

    def op(
        self, head: str, sources: Sequence[Typed], target: Typed, clauses: str = "", **groups: Sequence[Typed]
    ) -> None:
        """`head` is the name after `hivm.hir.`, with any attributes. `groups` are further operands, by clause."""
        parts = [f"hivm.hir.{head}", f"ins({_typed_list(sources)})", f"outs({_typed_list([target])})", clauses]
        parts += (f"{clause}({_typed_list(values)})" for clause, values in groups.items() if values)
        self._write(" ".join(filter(None, parts)))

    # Sync. `kind` is SET or WAIT.

    def barrier(self, pipe: str) -> None:
        self._write(
            f"hivm.hir.pipe_barrier[<PIPE_{pipe}>]",
            f'"hivm.hir.pipe_barrier"() <{{pipe = #hivm.pipe<PIPE_{pipe}>}}> : () -> ()',
        )

    def flag(self, kind: Kind, source: str, target: str, event: int | Typed = 0) -> None:
        name = f"hivm.hir.{kind.name.lower()}_flag"
        custom = f"{name}[<PIPE_{source}>, <PIPE_{target}>"
        setter, waiter = f"set_pipe = #hivm.pipe<PIPE_{source}>", f"wait_pipe = #hivm.pipe<PIPE_{target}>"
        if isinstance(event, Typed):
            self._write(f"{custom}, {event.name}]", f'"{name}"({event.name}) <{{{setter}, {waiter}}}> : (i64) -> ()')
        else:
            properties = f"{setter}, static_event_id = #hivm.event<EVENT_ID{event}>, {waiter}"
            self._write(f"{custom}, <EVENT_ID{event}>]", f'"{name}"() <{{{properties}}}> : () -> ()')

    def cross_core(self, kind: Kind, core: str, pipe: str, number: int, ffts: str = "") -> None:
        """`core` runs the op, and `pipe` is the one that the set follows. A set may name the argument `ffts`."""
        name, core = f"hivm.hir.sync_block_{kind.name.lower()}", core.upper()
        custom = f"{name}[<{core}>, <PIPE_{pipe}>, <PIPE_S>] flag = {number}"
        properties = (
            f"pipe = #hivm.pipe<PIPE_S>, static_flag_id = {number} : i64, "
            f"tcore_type = #hivm.tcore_type<{core}>, tpipe = #hivm.pipe<PIPE_{pipe}>"
        )
        operand, type = (ffts, "i64") if ffts and kind is Kind.SET else ("", "")
        if kind is Kind.SET:
            custom += f" ffts_base_addr = {operand}" if operand else ""
            properties = f"operandSegmentSizes = array<i32: 0, {1 if operand else 0}>, {properties}"
        self._write(custom, f'"{name}"({operand}) <{{{properties}}}> : ({type}) -> ()')

    # Regions

    @contextmanager
    def _region(self) -> Iterator[None]:
        self._depth += 1
        yield
        self._depth -= 1
        self._write("}")

    @contextmanager
    def loop(self, lower: Typed, upper: Typed, step: Typed, name: str = "") -> Iterator[Typed]:
        """Gives the counter."""
        counter = Typed(name or next(self.names), "index")
        self._write(f"scf.for {counter.name} = {lower.name} to {upper.name} step {step.name} {{")
        with self._region():
            yield counter

    def fold(self, bounds: Sequence[Typed], initial: Typed, update: Callable[[Typed], Typed]) -> Typed:
        """A loop that carries one value. `update` writes its body, and returns the next value."""
        counter, carried = next(self.names), Typed(next(self.names), initial.type)
        lower, upper, step = (bound.name for bound in bounds)
        head = f"scf.for {counter} = {lower} to {upper} step {step} iter_args({carried.name} = {initial.name})"
        result = self._define(initial.type, f"{head} -> ({initial.type}) {{")
        with self._region():
            self._write(f"scf.yield {_typed_list([update(carried)])}")
        return result

    def when(self, condition: Typed) -> AbstractContextManager[None]:
        self._write(f"scf.if {condition.name} {{")
        return self._region()

    def otherwise(self) -> AbstractContextManager[None]:
        """Follows `when` at once."""
        self.lines[-1] += " else {"
        return self._region()
