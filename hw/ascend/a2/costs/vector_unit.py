"""The time that a sequence of hardware instructions takes on the vector unit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil, prod
from typing import NamedTuple, Protocol

from tiletick.hw.ascend.a2.costs.banks import BLOCK, BLOCKS_PER_REPEAT, Banks, Walk
from tiletick.hw.ascend.a2.costs.rates import positive
from tiletick.hw.ascend.a2.costs.tiles import Tile, flatten
from tiletick.sim.ir.layout import View
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.instruction import Cost
from tiletick.sim.sizes import ceil_div, round_up

MOST_REPEATS = 255
MOST_STRIDE_BLOCKS = 255
SCALAR_LOOP = "scalar loop"
BANK_CONFLICT = "bank conflict"
SHORT_ROWS = "short rows"
SCALAR_HANDSHAKES = (("V", "S"), ("S", "V"))


class Call(NamedTuple):
    """The operands of one op. A source that is None is a scalar."""

    sources: tuple[Tile | None, ...]
    outputs: tuple[Tile, ...]
    moves_only: bool = False
    """The op does no arithmetic."""
    transposed: bool = False
    """The op transposes its sources on the way."""

    @classmethod
    def of(cls, sources: Sequence[object], outputs: Sequence[View], *, moves_only: bool = False) -> "Call":
        tiles = tuple(Tile.of(source) if isinstance(source, View) else None for source in sources)
        return cls(tiles, tuple(map(Tile.of, outputs)), moves_only)

    @property
    def target(self) -> Tile:
        return self.outputs[0]

    @property
    def tiles(self) -> list[Tile]:
        return [source for source in self.sources if source is not None]

    @property
    def source(self) -> Tile:
        return next(iter(self.tiles), self.target)

    def axes(self, given: int | Sequence[int]) -> list[int]:
        """Counted from the first. If none is given, the last."""
        axes = [given] if isinstance(given, int) else given or [-1]
        return [axis % len(self.source.shape) for axis in axes]


class Expansion(NamedTuple):
    """What the vendor's template does for one op."""

    cost: Cost
    scratch: int = 0
    """The bytes that it writes from the start of its temp buffer. Where we do not know them all, those that we do."""
    least_temp: int = 0
    """The smallest temp buffer that is accepted: `scratch`, unless the vendor's compiler itself allocates less."""


class Routine:
    """What one HIVM op runs. A template issues instructions to it, and `finish` sums them up."""

    def __init__(self, figures: Figures, *, serial_steps: bool) -> None:
        self.figures = figures
        self.serial_steps = serial_steps
        """Whether a reduction that accumulates repeat by repeat puts a barrier after each."""
        self._banks = Banks(
            ceil(positive(figures, "ub.bank_groups")),
            ceil(positive(figures, "ub.bank_stretch") / BLOCK),
            figures["ub.read_write_stall"],
        )
        self._busy = 0.0
        self._tail = 0.0
        self._scalar = 0.0
        self._blocking = False
        self._scratch = self._least_temp = 0
        self._lost = dict.fromkeys((SCALAR_LOOP, BANK_CONFLICT, SHORT_ROWS), 0.0)

    def finish(self, work: float) -> Expansion:
        reason, lost = max(self._lost.items(), key=lambda entry: entry[1])
        note = reason if lost > 0.1 * (self._busy + self._tail) else ""
        scalar = max(1, round(self._scalar))
        handshakes = SCALAR_HANDSHAKES if self._blocking else ()
        cost = Cost(ceil(self._busy), round(self._tail), scalar, work, None, note, self._blocking, handshakes)
        return Expansion(cost, self._scratch, self._least_temp)

    def use_scratch(self, size: int, allocated: int | None = None) -> None:
        """The template writes `size` bytes of its temp buffer. `allocated` is the compiler's size, if less."""
        self._scratch = max(self._scratch, round_up(size, BLOCK))
        self._least_temp = max(self._least_temp, round_up(size if allocated is None else min(size, allocated), BLOCK))

    def issue(self, name: str, bits: int, repeats: int, *, times: int = 1, ports: float = 1, inputs: int = 1) -> None:
        """`times` instructions back to back. `ports` is how many cycles UB needs to serve one repeat."""
        figures = self.figures
        narrow = f"vector.{name}.narrow_slope"
        slope = figures[narrow if bits <= 16 and narrow in figures else f"vector.{name}.slope"]
        # Two inputs that collide are read in turn at every step of a slow instruction too; other conflicts hide in it.
        slowed = slope * ports if inputs > 1 and ports >= 2 else max(slope, ports) if ports > 1 else slope
        self._busy += times * max(figures["vector.issue_interval"], repeats * slowed)
        self._lost[BANK_CONFLICT] += times * repeats * (slowed - slope)
        self._tail = figures[f"vector.{name}.latency"]
        # The dispatcher runs beside the pipe from the first instruction on, so only that one delays the start.
        self._scalar = self._scalar or figures["vector.dispatch"]

    def barrier(self) -> None:
        if self._tail:
            self._busy += self._tail + self.figures["flags.barrier"]
        self._tail = 0

    def stall(self, figure: str) -> None:
        self._busy += self.figures[figure]

    @contextmanager
    def repeated(self, times: int) -> Iterator[None]:
        """A loop of the template, whose rounds are all alike and do not overlap."""
        if times == 1:
            yield
            return
        self.barrier()
        before = self._busy
        yield
        self.barrier()
        self._busy = before + (self._busy - before) * times

    def chain(self, bits: int, repeats: int, *names: str) -> None:
        """Instructions over scratch space, each of which needs the result of the one before."""
        for name in names:
            self.barrier()
            self.issue(name, bits, repeats)

    def on_scalar_unit(self, cycles: float) -> None:
        """The dispatcher waits for the pipe, does some work itself, and lets the pipe go on."""
        self.barrier()
        self._busy += cycles + 2 * self.figures["flags.latency"]
        self._blocking = True

    def scalar_loop(self, elements: int, loads: int = 1, operation: str = "alu", stores: float = 1) -> None:
        figures = self.figures
        accesses = loads * figures["scalar.ub_load"] + stores * figures["scalar.ub_store"]
        cycles = elements * (accesses + figures[f"scalar.{operation}"] + figures["scalar.loop"])
        self.on_scalar_unit(cycles)
        self._lost[SCALAR_LOOP] += cycles

    def scalar_heads(self, tiles: Sequence[Tile], operation: str = "alu") -> list[Tile] | None:
        """The scalar unit does what lies before the first block boundary of each row. Returns the rest, if any.

        That works only if all operands are equally far from a boundary. If not, the scalar unit does everything.
        """
        target = tiles[0]
        width, head = target.shape[-1], -target.address % BLOCK * 8 // target.bits
        in_step = all(
            (tile.address % BLOCK, tile.bits, tile.strides[-1]) == (target.address % BLOCK, target.bits, 1)
            and tile._replace(address=0).aligned
            for tile in tiles
        )
        if not in_step or head >= width:
            self.scalar_loop(target.size, len(tiles) - 1, operation)
            return None
        self.scalar_loop(target.size // width * head, len(tiles) - 1, operation)
        return [tile.part(len(tile.shape) - 1, head, width - head) for tile in tiles]

    def sweep(self, name: str, target: Tile, *sources: Tile) -> None:
        """One elementwise instruction over tiles of one shape, in as few issues as their strides allow."""
        tiles = flatten([target, *sources])
        if any(tile.strides[-1] > 1 and tile.bits > 1 for tile in tiles):
            tiles = [tile._replace(shape=(*tile.shape, 1), strides=(*tile.strides, 1)) for tile in tiles]
        *outer, width = tiles[0].shape
        lanes = min(tile.per_repeat for tile in tiles)
        if not outer:
            self._sweep_row(name, tiles, ceil_div(width, lanes), 1)
            if width % lanes or width > MOST_REPEATS * lanes or self.figures["vector.always_count_mode"]:
                self.barrier()
            return
        rows, planes = outer[-1], prod(outer[:-1])
        whole, rest = divmod(width, lanes)
        down_columns = all(abs(tile.strides[-2]) <= MOST_STRIDE_BLOCKS * tile.per_block for tile in tiles)
        if whole and down_columns and rows >= whole:
            self._sweep_column(name, tiles, rows, lanes, planes * whole)
        elif whole:
            self._sweep_row(name, tiles, whole, planes * rows)
        if rest:
            self.stall("vector.set_mask")
            self._lost[SHORT_ROWS] += planes * rows * (1 - rest / lanes)
            if down_columns:
                self._sweep_column(name, tiles, rows, rest, planes)
            else:
                self._sweep_row(name, tiles, 1, planes * rows)

    def _sweep_row(self, name: str, tiles: Sequence[Tile], repeats: int, times: int) -> None:
        lanes = min(tile.per_repeat for tile in tiles)
        walks = []
        for tile in tiles:
            blocks, step = ceil_div(lanes, tile.per_block), int(tile.strides[-1] != 0)
            walks.append(Walk(tile.address // BLOCK, step, step * blocks, blocks))
        self._issue_walks(name, tiles, walks, repeats, times)

    def _sweep_column(self, name: str, tiles: Sequence[Tile], rows: int, lanes: int, times: int) -> None:
        walks = [
            Walk(
                tile.address // BLOCK,
                int(tile.strides[-1] != 0),
                tile.strides[-2] // tile.per_block,
                min(BLOCKS_PER_REPEAT, ceil_div(lanes, tile.per_block)),
            )
            for tile in tiles
        ]
        full, rest = divmod(rows, MOST_REPEATS)
        for repeats, count in ((MOST_REPEATS, full), (rest, 1)):
            if repeats and count:
                self._issue_walks(name, tiles, walks, repeats, times * count)

    def _issue_walks(self, name: str, tiles: Sequence[Tile], walks: Sequence[Walk], repeats: int, times: int) -> None:
        # A mask is a few bits a repeat, and takes no port.
        reads = [walk for tile, walk in zip(tiles[1:], walks[1:]) if tile.bits > 1]
        write = walks[0] if tiles[0].bits > 1 else Walk(0, blocks=0)
        ports = self._banks.cycles_per_repeat(reads, write, repeats)
        self.issue(name, max(tile.bits for tile in tiles), repeats, times=times, ports=ports, inputs=len(reads))


class Template(Protocol):
    def __call__(self, routine: Routine, call: Call, /) -> None:
        """Issues to `routine` what the vendor's library would for these operands."""
