"""Small unsynchronised kernels as trees, and their HIVM text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tiletick.frontends.hivm.printer import Printer, Typed, function, memref


class Space(NamedTuple):
    type: str
    size: int


SPACES = {
    "gm": Space(memref([256], "f32", "gm"), 1024),
    "ub": Space(memref([256], "f32", "ub"), 1024),
    "gm_f16": Space(memref([32, 32], "f16", "gm"), 2048),
    "gm_f32": Space(memref([32, 32], "f32", "gm"), 4096),
    "l1": Space(memref([2, 2, 16, 16], "f16", "cbuf"), 2048),
    "l0c": Space(memref([2, 2, 16, 16], "f32", "cc"), 4096),
    "gm_i32": Space(memref([64], "i32", "gm"), 256),
}

_ELEMENT = "the first element of the first operand"
_PREDICATES = {"zero": "eq", "nonzero": "ne", "odd": "ne", "positive": "sgt"}
_LITERALS = {"%one": ("1.0", "f32"), "%true": ("true", "i1"), "%false": ("false", "i1")}
_LITERALS |= {f"%c{number}": (str(number), "index") for number in (0, 1, 2, 32)}


class Form(NamedTuple):
    """An op's operands by space. The last is written, and the others are read."""

    spaces: tuple[str, ...]
    op: str
    ins: tuple[int | str, ...]
    """Each is the number of an operand, the name of a constant, or _ELEMENT."""
    updates: bool = False
    """Whether it reads the last operand too."""


FORMS = {
    "load": Form(("gm", "ub"), "load", (0,)),
    "store": Form(("ub", "gm"), "store", (0,)),
    "fill": Form(("ub",), "vbrc", ("%one",)),
    "abs": Form(("ub", "ub"), "vabs", (0,)),
    "add": Form(("ub", "ub", "ub"), "vadd", (0, 1)),
    "accumulate": Form(("ub", "ub"), "vadd", (1, 0), updates=True),
    "spread": Form(("ub", "ub"), "vbrc", (_ELEMENT,)),
    "nd2nz": Form(("gm_f16", "l1"), "nd2nz {dst_continuous}", (0,)),
    "multiply": Form(("l1", "l1", "l0c"), "mmadL1", (0, 1, "%true", "%c32", "%c32", "%c32")),
    "multiply_add": Form(("l1", "l1", "l0c"), "mmadL1", (0, 1, "%false", "%c32", "%c32", "%c32"), updates=True),
    "fixpipe": Form(("l0c", "gm_f32"), "fixpipe {dma_mode = #hivm.dma_mode<nz2nd>}", (0,)),
}


@dataclass(frozen=True)
class Buffer:
    """As a statement, its definition. It has an address for each slot, and none if it is an argument."""

    name: str
    space: str
    addresses: tuple[int, ...] = ()


@dataclass(frozen=True)
class DataOp:
    form: str
    operands: tuple[str, ...]


@dataclass(frozen=True)
class Scalar:
    """The definition of an index that bounds a loop or decides a branch."""

    name: str
    form: str
    """Either "block" for the block's index, "loaded" for an element of LENGTHS, or an op of the arith dialect."""
    operands: tuple[int | str, ...] = ()


@dataclass(frozen=True)
class ForLoop:
    counter: str
    upper: int | str
    body: "Body"
    lower: int | str = 0
    step: int = 1


@dataclass(frozen=True)
class Branch:
    value: str
    test: str
    """Whether the value is "zero", "nonzero", "positive" or "odd"."""
    then: "Body"
    otherwise: "Body" = ()


Statement = Buffer | Scalar | DataOp | ForLoop | Branch
Body = tuple[Statement, ...]

LENGTHS = Buffer("%lengths", "gm_i32")
GLOBALS = (
    *(Buffer(name, "gm") for name in ("%src", "%dst", "%scratch")),
    Buffer("%a", "gm_f16"),
    Buffer("%c", "gm_f32"),
    LENGTHS,
)
SCALARS = ("%n", "%m")


def walk(body: Body) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, ForLoop):
            yield from walk(statement.body)
        elif isinstance(statement, Branch):
            yield from walk(statement.then + statement.otherwise)


def uses(statement: Statement) -> set[str]:
    """The names that it takes itself, without those of the statements inside it."""
    match statement:
        case DataOp() | Scalar():
            operands: tuple[int | str, ...] = statement.operands
        case ForLoop():
            operands = statement.lower, statement.upper
        case Branch():
            operands = (statement.value,)
        case Buffer():
            operands = ()
    return {operand for operand in operands if isinstance(operand, str)}


def mentioned(body: Body) -> set[str]:
    return {name for statement in walk(body) for name in uses(statement)}


def arguments(body: Body) -> dict[str, str]:
    """The names and types of those that it uses."""
    every = {buffer.name: f"!{buffer.space}" for buffer in GLOBALS} | dict.fromkeys(SCALARS, "index")
    names = mentioned(body)
    return {name: type for name, type in every.items() if name in names}


def render(body: Body, *, serialised: bool = False) -> str:
    """If `serialised`, a barrier on all pipes follows every op: the same kernel with sync that cannot be wrong."""
    writer, constants = _Writer(serialised), Printer()
    writer.body(body)
    for name, (literal, type) in writer.literals.items():
        if name in writer.used:
            constants.constant(literal, type, name)
    types = [f"!{name} = {space.type}\n" for name, space in SPACES.items() if f"!{name}" in writer.used]
    parameters = [Typed(name, type) for name, type in arguments(body).items()]
    return "".join(types) + function("kernel", parameters, [*constants.lines, *writer.printer.lines])


class _Writer:
    def __init__(self, serialised: bool) -> None:
        self._serialised = serialised
        self.printer = Printer()
        self.literals = dict(_LITERALS)
        self.used: set[str] = set()
        """The constants and the type aliases that have to be defined."""

    def _constant(self, name: str) -> Typed:
        self.used.add(name)
        _, type = self.literals[name]
        return Typed(name, type)

    def _number(self, prefix: str, number: int, type: str) -> Typed:
        self.literals[f"{prefix}{number}"] = str(number), type
        return self._constant(f"{prefix}{number}")

    def _index(self, value: int | str) -> Typed:
        return Typed(value, "index") if isinstance(value, str) else self._number("%c", value, "index")

    def _type(self, space: str) -> str:
        self.used.add(f"!{space}")
        return f"!{space}"

    def body(self, body: Body) -> None:
        for statement in body:
            if isinstance(statement, Buffer):
                addresses = [self._number("%at", address, "i64") for address in statement.addresses]
                self.printer.pointer_cast(addresses, self._type(statement.space), statement.name)
            elif isinstance(statement, Scalar):
                self._scalar(statement)
            elif isinstance(statement, DataOp):
                self._op(statement)
            elif isinstance(statement, ForLoop):
                lower, upper, step = map(self._index, (statement.lower, statement.upper, statement.step))
                with self.printer.loop(lower, upper, step, statement.counter):
                    self.body(statement.body)
            else:
                self._branch(statement)

    def _scalar(self, scalar: Scalar) -> None:
        printer = self.printer
        if scalar.form == "block":
            printer.cast("index_cast", printer.block_index(), "index", scalar.name)
        elif scalar.form == "loaded":
            lengths = Typed(LENGTHS.name, self._type(LENGTHS.space))
            length = printer.load_element(lengths, self._index(scalar.operands[1]), "i32")
            printer.cast("index_cast", length, "index", scalar.name)
        else:
            first, second = map(self._index, scalar.operands)
            printer.binary(scalar.form, first, second, scalar.name)

    def _op(self, op: DataOp) -> None:
        form, name = FORMS[op.form], next(self.printer.names)
        operands = [Typed(operand, self._type(space)) for operand, space in zip(op.operands, form.spaces)]
        if _ELEMENT in form.ins:
            sources = [self.printer.load_element(operands[0], self._index(0), "f32", name)]
            self._serialise()
        else:
            sources = [operands[each] if isinstance(each, int) else self._constant(each) for each in form.ins]
        self.printer.op(form.op, sources, operands[-1])
        self._serialise()

    def _serialise(self) -> None:
        if self._serialised:
            self.printer.barrier("ALL")

    def _branch(self, branch: Branch) -> None:
        printer = self.printer
        value, name = self._index(branch.value), next(printer.names)
        if branch.test == "odd":
            value = printer.binary("remsi", value, self._index(2))
        with printer.when(printer.compare(_PREDICATES[branch.test], value, self._index(0), name)):
            self.body(branch.then)
        if branch.otherwise:
            with printer.otherwise():
                self.body(branch.otherwise)
