"""Small unsynchronised kernels as trees, and their HIVM text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Space(NamedTuple):
    type: str
    size: int


SPACES = {
    "gm": Space("memref<256xf32, #hivm.address_space<gm>>", 1024),
    "ub": Space("memref<256xf32, #hivm.address_space<ub>>", 1024),
    "gm_f16": Space("memref<32x32xf16, #hivm.address_space<gm>>", 2048),
    "gm_f32": Space("memref<32x32xf32, #hivm.address_space<gm>>", 4096),
    "l1": Space("memref<2x2x16x16xf16, #hivm.address_space<cbuf>>", 2048),
    "l0c": Space("memref<2x2x16x16xf32, #hivm.address_space<cc>>", 4096),
}


class Form(NamedTuple):
    """An op's operands by space. The last is written, and the others are read."""

    spaces: tuple[str, ...]
    text: str
    updates: bool = False
    """Whether it reads the last operand too."""


_MMAD = "hivm.hir.mmadL1 ins({0}, {1}, INIT, %c32, %c32, %c32 : !l1, !l1, i1, index, index, index) outs({2} : !l0c)"
FORMS = {
    "load": Form(("gm", "ub"), "hivm.hir.load ins({0} : !gm) outs({1} : !ub)"),
    "store": Form(("ub", "gm"), "hivm.hir.store ins({0} : !ub) outs({1} : !gm)"),
    "fill": Form(("ub",), "hivm.hir.vbrc ins(%one : f32) outs({0} : !ub)"),
    "abs": Form(("ub", "ub"), "hivm.hir.vabs ins({0} : !ub) outs({1} : !ub)"),
    "add": Form(("ub", "ub", "ub"), "hivm.hir.vadd ins({0}, {1} : !ub, !ub) outs({2} : !ub)"),
    "accumulate": Form(("ub", "ub"), "hivm.hir.vadd ins({1}, {0} : !ub, !ub) outs({1} : !ub)", updates=True),
    "spread": Form(
        ("ub", "ub"), "{scalar} = memref.load {0}[%c0] : !ub\nhivm.hir.vbrc ins({scalar} : f32) outs({1} : !ub)"
    ),
    "nd2nz": Form(("gm_f16", "l1"), "hivm.hir.nd2nz {{dst_continuous}} ins({0} : !gm_f16) outs({1} : !l1)"),
    "multiply": Form(("l1", "l1", "l0c"), _MMAD.replace("INIT", "%true")),
    "multiply_add": Form(("l1", "l1", "l0c"), _MMAD.replace("INIT", "%false"), updates=True),
    "fixpipe": Form(
        ("l0c", "gm_f32"),
        "hivm.hir.fixpipe {{dma_mode = #hivm.dma_mode<nz2nd>}} ins({0} : !l0c) outs({1} : !gm_f32)",
    ),
}


@dataclass(frozen=True)
class Buffer:
    """As a statement, its definition. It has an address for each slot, and none if it is an argument."""

    name: str
    space: str
    addresses: tuple[int, ...] = ()


@dataclass(frozen=True)
class Step:
    form: str
    operands: tuple[str, ...]


@dataclass(frozen=True)
class Loop:
    counter: str
    upper: int | str
    body: "Body"
    lower: int = 0
    step: int = 1


@dataclass(frozen=True)
class Branch:
    value: str
    test: str
    """Whether the value is "zero", "nonzero" or "odd"."""
    then: "Body"
    otherwise: "Body" = ()


Statement = Buffer | Step | Loop | Branch
Body = tuple[Statement, ...]

GLOBALS = (
    *(Buffer(name, "gm") for name in ("%src", "%dst", "%scratch")),
    Buffer("%a", "gm_f16"),
    Buffer("%c", "gm_f32"),
)
SCALARS = ("%n", "%m")


def walk(body: Body) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Loop):
            yield from walk(statement.body)
        elif isinstance(statement, Branch):
            yield from walk(statement.then + statement.otherwise)


def mentioned(body: Body) -> set[str]:
    names: set[str] = set()
    for statement in walk(body):
        if isinstance(statement, Step):
            names.update(statement.operands)
        elif isinstance(statement, Loop | Branch):
            names.add(str(statement.upper) if isinstance(statement, Loop) else statement.value)
    return names


def arguments(body: Body) -> dict[str, str]:
    """The names and types of those that it uses."""
    every = {buffer.name: f"!{buffer.space}" for buffer in GLOBALS} | dict.fromkeys(SCALARS, "index")
    names = mentioned(body)
    return {name: type for name, type in every.items() if name in names}


def render(body: Body, *, serialised: bool = False) -> str:
    """If `serialised`, a barrier on all pipes follows every op: the same kernel with sync that cannot be wrong."""
    writer = _Writer(serialised)
    lines = list(writer.body(body))
    signature = ", ".join(f"{name}: {type}" for name, type in arguments(body).items())
    used = {
        word.strip(",()[]") for line in [*lines, signature] for word in line.replace("(", " ").replace("[", " ").split()
    }
    constants = [f"{name} = arith.constant {value}" for name, value in writer.constants.items() if name in used]
    types = [f"!{name} = {space.type}" for name, space in SPACES.items() if f"!{name}" in used]
    return "\n".join([*types, f"func.func @kernel({signature}) {{", *_indented([*constants, *lines, "return"]), "}\n"])


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


class _Writer:
    def __init__(self, serialised: bool) -> None:
        self._serialised = serialised
        self._values = 0
        self.constants = {"%one": "1.0 : f32", "%true": "true", "%false": "false"}
        for number in (0, 1, 2, 32):
            self._index(number)

    def _index(self, value: int | str) -> str:
        if isinstance(value, str):
            return value
        self.constants[f"%c{value}"] = f"{value} : index"
        return f"%c{value}"

    def _fresh(self) -> str:
        self._values += 1
        return f"%v{self._values}"

    def body(self, body: Body) -> Iterator[str]:
        for statement in body:
            if isinstance(statement, Buffer):
                yield from self._buffer(statement)
            elif isinstance(statement, Step):
                for line in FORMS[statement.form].text.format(*statement.operands, scalar=self._fresh()).split("\n"):
                    yield from (line, "hivm.hir.pipe_barrier[<PIPE_ALL>]") if self._serialised else (line,)
            elif isinstance(statement, Loop):
                lower, upper, step = map(self._index, (statement.lower, statement.upper, statement.step))
                yield f"scf.for {statement.counter} = {lower} to {upper} step {step} {{"
                yield from (*_indented(list(self.body(statement.body))), "}")
            else:
                yield from self._branch(statement)

    def _buffer(self, buffer: Buffer) -> Iterator[str]:
        addresses = {f"%at{address}": f"{address} : i64" for address in buffer.addresses}
        self.constants.update(addresses)
        yield f"{buffer.name} = hivm.hir.pointer_cast({', '.join(addresses)}) : !{buffer.space}"
        if len(addresses) > 1:
            yield f"annotation.mark {buffer.name} {{hivm.multi_buffer = {len(addresses)} : i32}} : !{buffer.space}"

    def _branch(self, branch: Branch) -> Iterator[str]:
        value, condition = branch.value, self._fresh()
        if branch.test == "odd":
            value = self._fresh()
            yield f"{value} = arith.remsi {branch.value}, %c2 : index"
        yield f"{condition} = arith.cmpi {'eq' if branch.test == 'zero' else 'ne'}, {value}, %c0 : index"
        yield f"scf.if {condition} {{"
        yield from _indented(list(self.body(branch.then)))
        if branch.otherwise:
            yield from ("} else {", *_indented(list(self.body(branch.otherwise))))
        yield "}"
