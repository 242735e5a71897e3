"""Runs a few lines of HIVM on numpy arrays."""

import re
import tempfile
from pathlib import Path

import numpy as np

import tiletick

ELEMENTS = {"bool": "i1", "bfloat16": "bf16", "uint8": "ui8", "uint16": "ui16", "uint32": "ui32"}
DRAIN = "pipe_barrier[<PIPE_ALL>]"


def element(dtype):
    return ELEMENTS.get(dtype.name, f"{dtype.kind}{dtype.itemsize * 8}")


def shaped(array):
    return "x".join([*map(str, array.shape), element(array.dtype)])


class Bench:
    """Lines are HIVM ops without `hivm.hir.`. In `ins(a, b)` and its like, the types are filled in."""

    def __init__(self, **arrays):
        self.arrays, self.lines, self.types, self._free = arrays, [], {}, {}
        for name, array in arrays.items():
            self.types[name] = f"memref<{shaped(array)}, #hivm.address_space<gm>>"

    def scalar(self, name, value, kind):
        self.types[name] = kind
        self.lines.append(f"%{name} = arith.constant {value}" + ("" if kind == "i1" else f" : {kind}"))

    def buffer(self, name, shape, space="ub", address=None):
        if address is None:
            address = self._free[space] = self._free.get(space, -32768) + 32768
        self.scalar(f"{name}_at", address, "i64")
        self.types[name] = f"memref<{shape}, #hivm.address_space<{space}>>"
        self.lines.append(f"%{name} = hivm.hir.pointer_cast(%{name}_at) : {self.types[name]}")

    def subview(self, name, source, offsets, sizes):
        *shape, kind = re.match(r"memref<(\w+)", self.types[source])[1].split("x")
        strides = [int(np.prod([int(n) for n in shape[axis + 1 :]])) for axis in range(len(shape))]
        layout = f"strided<{strides}, offset: {np.dot(offsets, strides)}>"
        space = self.types[source].split(", ")[-1]
        self.types[name] = f"memref<{'x'.join(map(str, sizes))}x{kind}, {layout}, {space}"
        where = f"%{source}{offsets} {sizes} {[1] * len(sizes)}"
        self.lines.append(f"%{name} = memref.subview {where} : {self.types[source]} to {self.types[name]}")

    def op(self, text, drain=True):
        def typed(match):
            names = match[2].split(", ")
            return f"{match[1]}({', '.join('%' + n for n in names)} : {', '.join(self.types[n] for n in names)})"

        self.lines.append("hivm.hir." + re.sub(r"(\w+ ?)\(([a-z][\w, ]*)\)", typed, text))
        if drain:
            self.lines.append("hivm.hir." + DRAIN)

    def run(self, attributes="", blocks=1, final=True, **options):
        """A function that is not `final` is no entry, so the compiler has yet to give its ops their temp buffers."""
        parameters = ", ".join(f"%{name}: {self.types[name]}" for name in self.arrays)
        head = f"func.func @bench({parameters}) attributes {{{'hacc.entry' if final else 'bench'}{attributes}}} {{"
        with tempfile.TemporaryDirectory() as folder:
            arguments = {}
            for position, array in enumerate(self.arrays.values()):
                np.save(file := Path(folder, f"{position}.npy"), array)
                arguments[position] = {"file": str(file)}
            text = "\n".join([head, *self.lines, "return", "}"])
            result = tiletick.simulate(text=text, launch={"grid": blocks, "args": arguments}, exact=True, **options)
            self.outputs = dict(zip(self.arrays, (result.outputs[str(key)] for key in arguments)))
        self.result = result
        return [finding.kind for finding in result.findings if finding.severity != "note"]
