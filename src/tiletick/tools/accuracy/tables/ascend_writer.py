"""Writes HIVM text, for the kernels that stand for Ascend's measurements."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tiletick.sim.sizes import ceil_div

BYTES = {"f16": 2, "f32": 4}


class Buffer(NamedTuple):
    name: str
    type: str


class Kernel:
    """Writes one HIVM function. Its arguments are flat global buffers, one for each of `dtypes`."""

    def __init__(self, core: str, *dtypes: str) -> None:
        self.core, self.dtypes = core, dtypes
        self.lines: list[str] = []
        self.block = self.value(f"arith.index_cast {self.value('hivm.hir.get_block_idx -> i64')} : i64 to index")

    def value(self, expression: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {expression}")
        return f"%v{len(self.lines) - 1}"

    def constant(self, number: float | str, dtype: str = "index") -> str:
        return self.value(f"arith.constant {number} : {dtype}")

    def index(self, expression: str, *symbols: str) -> str:
        names = ", ".join(f"s{number}" for number in range(len(symbols)))
        return self.value(f"affine.apply affine_map<()[{names}] -> ({expression})>()[{', '.join(symbols)}]")

    def local(self, space: str, address: int, shape: Sequence[int], dtype: str) -> Buffer:
        memref = f"memref<{'x'.join(map(str, shape))}x{dtype}, #hivm.address_space<{space}>>"
        return Buffer(self.value(f"hivm.hir.pointer_cast({self.constant(address, 'i64')}) : {memref}"), memref)

    def fractal(self, space: str, address: int, rows: int, columns: int, dtype: str) -> Buffer:
        return self.local(space, address, (columns // 16, ceil_div(rows, 16), 16, 16), dtype)

    def tile(self, argument: int, offset: str, shape: Sequence[int], pitch: int = 0) -> Buffer:
        dtype, strides = self.dtypes[argument], [pitch, 1][-len(shape) :]
        memref = f"memref<{'x'.join(map(str, shape))}x{dtype}, strided<{strides}, offset: ?>, #hivm.address_space<gm>>"
        view = f"%arg{argument} to offset: [{offset}], sizes: {list(shape)}, strides: {strides}"
        return Buffer(self.value(f"memref.reinterpret_cast {view} : {_flat(dtype)} to {memref}"), memref)

    def op(self, name: str, sources: Sequence[Buffer], target: Buffer, suffix: str = "") -> None:
        names, types = (", ".join(column) for column in zip(*sources))
        self.lines.append(f"hivm.hir.{name} ins({names} : {types}) outs({target.name} : {target.type}) {suffix}")

    def mmad(self, a: Buffer, b: Buffer, c: Buffer, m: int, k: int, n: int, events: Sequence[int] = ()) -> None:
        """B is transposed, and C accumulates."""
        sizes = [Buffer(self.constant(size), "index") for size in (m, k, n)]
        ids = ", ".join(self.constant(event, "i64") for event in events)
        suffix = f"sync_related_args({ids} : {', '.join(['i64'] * len(events))})" if events else ""
        self.op("mmadL1 {b_transpose}", [a, b, Buffer(self.value("arith.constant false"), "i1"), *sizes], c, suffix)

    def set(self, source: str, target: str, event: int = 0) -> None:
        self.lines.append(f"hivm.hir.set_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{event}>]")

    def wait(self, source: str, target: str, event: int = 0) -> None:
        self.lines.append(f"hivm.hir.wait_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{event}>]")

    def hand_over(self, source: str, target: str, event: int = 0) -> None:
        self.set(source, target, event)
        self.wait(source, target, event)

    def barrier(self, pipe: str) -> None:
        self.lines.append(f"hivm.hir.pipe_barrier[<PIPE_{pipe}>]")

    @contextmanager
    def loop(self, count: int | str) -> Iterator[str]:
        bounds = self.constant(0), count if isinstance(count, str) else self.constant(count), self.constant(1)
        counter = f"%i{len(self.lines)}"
        self.lines.append("scf.for {} = {} to {} step {} {{".format(counter, *bounds))
        yield counter
        self.lines.append("}")

    @contextmanager
    def free_slots(self, *flags: tuple[str, str, int]) -> Iterator[None]:
        """Sets the flags that say a buffer is free, and takes them back at the end."""
        for flag in flags:
            self.set(*flag)
        yield
        for flag in flags:
            self.wait(*flag)

    def text(self, *, mixed: bool = False) -> str:
        arguments = ", ".join(f"%arg{number}: {_flat(dtype)}" for number, dtype in enumerate(self.dtypes))
        name, part = (f"kernel_mix_{self.core.lower()}", ", hivm.part_of_mix") if mixed else ("kernel", "")
        attributes = f"hacc.entry, hivm.func_core_type = #hivm.func_core_type<{self.core}>{part}"
        return "\n".join(
            [f"func.func @{name}({arguments}) attributes {{{attributes}}} {{", *self.lines, "return", "}\n"]
        )

    __str__ = text


def _flat(dtype: str) -> str:
    return f"memref<?x{dtype}, #hivm.address_space<gm>>"
