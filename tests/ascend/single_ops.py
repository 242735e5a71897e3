"""One HIVM op on operands at fixed addresses, as text that both tiletick and the vendor's tools read."""

import re
from math import prod
from typing import NamedTuple

TEMP_ADDRESS = 0x28400
_ADDRESSES = (0x8000, 0x10100, 0x18200, 0x20300)
"""Of the first four operands. Neighbours are in different bank groups, and nothing lies near address 0."""
_OPERAND = re.compile(r"(gm:)?((?:\d+x)*)(\w+)(?:\[([\d ]+)\])?(?:\+(\d+))?(?:@(\d+))?")
_GROUP = re.compile(r"(ins|outs|temp_buffer|indices|mask)\(([^)]*)\)")


class Operand(NamedTuple):
    """Written as `4x8xf32`, with optional strides `[16 1]`, offset `+3` and address `@64`. `gm:` puts it off chip."""

    space: str
    shape: tuple
    element: str
    strides: tuple
    offset: int
    address: int

    @classmethod
    def parse(cls, text, address):
        space, sizes, element, strides, offset, at = _OPERAND.fullmatch(text).groups()
        shape = tuple(map(int, sizes.split("x")[:-1]))
        dense = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        strides = tuple(map(int, strides.split())) if strides else dense
        return cls("gm" if space else "ub", shape, element, strides, int(offset or 0), int(at or address))

    @property
    def bits(self):
        return int(re.search(r"\d+", self.element)[0])

    @property
    def buffer_type(self):
        """Whole rows, as the compiler would allocate them."""
        elements = self.offset + max(size * stride for size, stride in zip(self.shape, self.strides))
        return f"memref<{elements}x{self.element}, #hivm.address_space<{self.space}>>"

    @property
    def type(self):
        if not self.shape:
            return self.element
        layout = f"strided<{list(self.strides)}, offset: {self.offset}>"
        return f"memref<{'x'.join(map(str, self.shape))}x{self.element}, {layout}, #hivm.address_space<{self.space}>>"


def function(op, name="k", *, core="AIV", storage_aligned=True):
    """A function of one op, which is written with operands in place of values: `vadd ins(8xf32, f32) outs(8xf32)`."""
    lines, parameters, addresses = [], [], iter(_ADDRESSES)

    def declare(text, role):
        is_placed = "x" in text and not text.startswith("gm:") and role != "temp_buffer"
        operand = Operand.parse(text, next(addresses) if is_placed else TEMP_ADDRESS)
        value = f"%v{len(lines)}"
        if not operand.shape:
            lines.append(f"{value} = arith.constant {'2.0' if 'f' in operand.element else 2} : {operand.element}")
            return value, operand.type
        if operand.space == "gm":
            parameters.append(f"{value}_all: {operand.buffer_type}")
        else:
            lines.append(f"{value}_at = arith.constant {operand.address} : i64")
            lines.append(f"{value}_all = hivm.hir.pointer_cast({value}_at) : {operand.buffer_type}")
        view = f"offset: [{operand.offset}], sizes: {list(operand.shape)}, strides: {list(operand.strides)}"
        lines.append(
            f"{value} = memref.reinterpret_cast {value}_all to {view} : {operand.buffer_type} to {operand.type}"
        )
        return value, operand.type

    def group(match):
        values, types = zip(*(declare(text, match[1]) for text in match[2].split(", ")))
        return f"{match[1]}({', '.join(values)} : {', '.join(types)})"

    def constant(match):
        value = f"%v{len(lines)}"
        lines.append(f"{value} = arith.constant {match[1]} : {match[2]}")
        return value

    # `{3:index}` is a constant that is written outside the groups.
    call = _GROUP.sub(group, re.sub(r"\{([\d.]+):(\w+)\}", constant, op))
    attributes = ["hacc.entry", "hacc.function_kind = #hacc.function_kind<DEVICE>"]
    attributes += [f"hivm.func_core_type = #hivm.func_core_type<{core}>"]
    attributes += ["hivm.storage_aligned"] if storage_aligned else []
    head = f"func.func @{name}({', '.join(parameters)}) attributes {{{', '.join(attributes)}}} {{"
    return "\n".join([head, *lines, f"hivm.hir.{call}", "return", "}"])
