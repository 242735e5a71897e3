"""Writing Ascend instruction streams in Python, with sync by hand or by AutoSync."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from tiletick.kit.buffers import BufferBuilder
from tiletick.sim.dtypes import I1, I32, I64, DType
from tiletick.sim.engine.launch import Kernel, Stream
from tiletick.sim.ir.arithmetic import Constant, Select
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.positions import SubIndex
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.ir.unbound import instruction
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import Allocate
from tiletick.sim.sizes import ceil_div, round_up
from tiletick.sim.tile.builder import Expr, Operand

Core = Literal["vector", "cube"]
Pipe = Literal["S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"]
Space = Literal["UB", "L1", "L0C"]

_ALIGNMENT = {"UB": 32, "L1": 32, "L0C": 512}
_FRACTAL_ROWS = 16


@dataclass(eq=False)
class StreamProgram:
    kernel: Kernel
    autosync: bool

    @property
    def name(self) -> str:
        return self.kernel.name

    @property
    def sources(self) -> Mapping[str, str]:
        return self.kernel.sources


class _Placement(NamedTuple):
    space: str
    size: int
    address: Constant
    """Its value is None until `finish`, unless the author chose it."""


class StreamBuilder(BufferBuilder):
    modules = (*BufferBuilder.modules, __name__)

    def __init__(self, name: str, *, autosync: bool = False) -> None:
        """With `autosync`, addresses, ping-pong slots, flags and barriers are left to the lowering's passes."""
        super().__init__(name)
        self._autosync = autosync
        self._streams = {"vector": Stream("vector", Region([self._blocks[0]]))}
        self._placements: list[_Placement] = []
        self._matrices: dict[Value, tuple[int, ...]] = {}

    def finish(self) -> StreamProgram:
        for space, alignment in _ALIGNMENT.items():
            here = [each for each in self._placements if each.space == space]
            end = max((p.address.value + p.size for p in here if p.address.value is not None), default=0)
            for _, size, address in (p for p in here if p.address.value is None):
                address.value = round_up(end, alignment)
                end = address.value + size
        used = [stream for _, stream in sorted(self._streams.items()) if stream.body.entry.ops]  # the cube comes first
        return StreamProgram(Kernel(self.name, used or [self._streams["vector"]], self.sources), self._autosync)

    def stream(self, core: Core, copies: int = 1) -> None:
        """What follows runs on this kind of core. A block of a mixed kernel may have two vector cores."""
        self._require(core, Core, "kind of core")
        if len(self._blocks) > 1:
            raise self.error("a stream cannot begin inside a loop or a branch")
        if copies not in ((1, 2) if core == "vector" else (1,)):
            raise self.error("a block has one cube core, and one or two vector cores")
        body = self._streams[core].body if core in self._streams else Region([Block(self._arguments)])
        self._streams[core] = Stream(core, body, copies)
        self._blocks[0] = body.entry

    def sub_index(self) -> Expr:
        """Which of the block's vector cores this is."""
        return self.op(SubIndex, (), I64).to(I32)

    # Memory

    def buffer(
        self, name: str, shape: Sequence[int], dtype: DType, space: Space = "UB", *, address: int | None = None
    ) -> Expr:
        """On chip. In L1 and L0C it is a matrix, and is laid out in fractals."""
        self._require(space, Space, "space")
        sizes = shape = tuple(shape)
        if not all(isinstance(size, int) and size > 0 for size in shape):
            raise self.error("the sizes of a buffer are positive Python integers")
        if space != "UB":
            if len(shape) != 2:
                raise self.error(f"a buffer in {space} is a matrix, so it has two sizes")
            strip = _FRACTAL_ROWS if space == "L0C" else 256 // dtype.bits
            sizes = (ceil_div(shape[1], strip), ceil_div(shape[0], _FRACTAL_ROWS), _FRACTAL_ROWS, strip)
        kind = BufferType(dtype, sizes, space)
        if self._autosync and address is None:
            buffer = self.op(instruction("alloc"), (), kind)
        else:
            constant = Constant.build(self._here(), (), [Value(I64)], value=address)
            self.append(constant)
            self._placements.append(_Placement(space, kind.nbytes, constant))
            start = Expr(self, constant.result)
            buffer = self.op(Allocate, [start, *self._indices(sizes)], kind)
        self._matrices[buffer.value] = shape
        return buffer.named(name)

    def choose(self, index: Expr, buffers: Sequence[Expr]) -> Expr:
        """`buffers[index]`, for an index that is known only at run time. Past the end, it is the last."""
        if len({buffer.value.type for buffer in buffers}) != 1 or not self._space(buffers[0]):
            raise self.error("the buffers to choose from must have one shape, element type and space")
        chosen = buffers[-1]
        for number in reversed(range(len(buffers) - 1)):
            chosen = self.op(Select, [self.compare("eq", index, number), buffers[number], chosen], chosen.value.type)
        if buffers[0].value in self._matrices:
            self._matrices[chosen.value] = self._matrices[buffers[0].value]
        if any(buffer.value in self._views for buffer in buffers):
            self._views.add(chosen.value)
        return chosen

    # Instructions. As in HIVM, sources come first.

    def load(self, source: Expr, target: Expr) -> None:
        """From global memory into UB, or into a matrix in L1."""
        self._move("nd2nz" if self._space(target) == "L1" else "load", source, [GLOBAL], target, ["UB", "L1"])

    def store(self, source: Expr, target: Expr) -> None:
        """To global memory from UB, or from a matrix in L0C."""
        self._move("fixpipe" if self._space(source) == "L0C" else "store", source, ["UB", "L0C"], target, [GLOBAL])

    def copy(self, source: Expr, target: Expr) -> None:
        self._move("copy", source, ["UB"], target, ["UB"])

    def vector(self, name: str, *sources: Operand, out: Expr, **attributes: Any) -> None:
        """A vector op by its name in HIVM, such as `vadd`, with HIVM's attributes."""
        if not name.startswith("v"):
            raise self.error(f"`{name}` is not a vector op; their names start with v, as in `vadd`")
        buffers = [x for x in (*sources, out) if isinstance(x, Expr) and x.value.space]
        if self._space(out) != "UB" or any(x.value.space != "UB" for x in buffers):
            raise self.error(f"`{name}` works in UB")
        dtype = next((x.dtype for x in buffers if x.dtype is not I1), out.dtype)
        given = [x if isinstance(x, Expr) else self._expr(x, dtype) for x in sources]
        self._instruct(name, {"src": given, "dst": [out]}, attributes)

    def mmad(self, a: Expr, b: Expr, out: Expr, *, accumulate: Expr | bool = False) -> None:
        """The product of two matrices in L1, into L0C."""
        matrices = [self._matrices.get(x.value) for x in (a, b, out)]
        if None in matrices or [x.value.space for x in (a, b, out)] != ["L1", "L1", "L0C"]:
            raise self.error("`mmad` multiplies two whole buffers in L1 into one in L0C")
        (m, k), (depth, n), result = (shape or () for shape in matrices)
        if k != depth or result != (m, n):
            raise self.error(f"{m} x {k} times {depth} x {n} does not give {result[0]} x {result[1]}")
        sizes = {f"real_{axis}": self.constant(size, I64) for axis, size in zip("mkn", (m, k, n))}
        self.emit(
            instruction("mmadL1"), {"a": a, "b": b, "init_condition": self._expr(accumulate, I1) ^ 1, **sizes, "c": out}
        )

    def custom(self, name: str, *sources: Expr, out: Expr, pipe: Pipe = "V") -> None:
        """An op whose values and cycles the hook `tiletick_custom_op` gives."""
        self._instruct("custom", {"inputs": sources, "outputs": [out]}, {"name": name, "hivm.pipe": self._pipe(pipe)})

    # Sync

    def set_flag(self, source: Pipe, target: Pipe, id: Expr | int = 0) -> None:
        self._flag("set_flag", source, target, id)

    def wait_flag(self, source: Pipe, target: Pipe, id: Expr | int = 0) -> None:
        self._flag("wait_flag", source, target, id)

    def flag(self, source: Pipe, target: Pipe, id: Expr | int = 0) -> None:
        """A set and its wait: what `target` does from here on follows what `source` has done so far."""
        self.set_flag(source, target, id)
        self.wait_flag(source, target, id)

    def pipe_barrier(self, pipe: Pipe | Literal["ALL"] = "ALL") -> None:
        self.emit(instruction("pipe_barrier"), pipe="PIPE_ALL" if pipe == "ALL" else self._pipe(pipe))

    def sync_block_set(self, pipe: Pipe, id: Expr | int = 0) -> None:
        """Tells the block's other kind of core, once the pipe's earlier work is done."""
        self._cross_core("sync_block_set", id, tpipe=self._pipe(pipe))

    def sync_block_wait(self, id: Expr | int = 0) -> None:
        self._cross_core("sync_block_wait", id)

    def _flag(self, name: str, source: Pipe, target: Pipe, id: Expr | int) -> None:
        pipes = {"set_pipe": self._pipe(source), "wait_pipe": self._pipe(target)}
        if isinstance(id, Expr):
            self.emit(instruction(name), {"dynamic_event_id": id.to(I64)}, **pipes)
        else:
            self.emit(instruction(name), static_event_id=f"EVENT_ID{id}", **pipes)

    def _cross_core(self, name: str, id: Expr | int, **attributes: Any) -> None:
        if isinstance(id, Expr):
            self.emit(instruction(name), {"dynamic_flag_id": id.to(I64)}, **attributes)
        else:
            self.emit(instruction(name), static_flag_id=id, **attributes)

    def _move(self, name: str, source: Expr, origins: list[str], target: Expr, goals: list[str]) -> None:
        if self._space(source) not in origins or self._space(target) not in goals:
            wanted = f"from {' or '.join(origins)} to {' or '.join(goals)}"
            raise self.error(f"this moves {wanted}, not from {source.value.space} to {target.value.space}")
        if any(x.value in self._arguments for x in (source, target)):
            raise self.error("a pointer has no shape; take a `view` of it")
        if source.dtype is not target.dtype and name != "fixpipe":
            raise self.error(f"a move cannot turn {source.dtype} into {target.dtype}; use `vcast`")
        self.emit(instruction(name), {"src": source, "dst": target})

    def _instruct(self, name: str, groups: Mapping[str, Sequence[Expr]], attributes: Mapping[str, Any]) -> None:
        operands = {role: [x.value for x in group] for role, group in groups.items()}
        self.append(instruction(name).build(self._here(), operands, **{**self.marks, **attributes}))

    def _pipe(self, pipe: str) -> str:
        self._require(pipe, Pipe, "pipe")
        return f"PIPE_{pipe}"

    def _require(self, word: str, choices: object, what: str) -> None:
        if word not in get_args(choices):
            raise self.error(f"there is no {what} {word!r}; there are: {', '.join(get_args(choices))}")
