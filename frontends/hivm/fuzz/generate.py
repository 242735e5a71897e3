"""Random kernels that lack nothing but their sync.

A buffer is written where it is defined, every load is used, and only buffers whose scopes are apart share addresses.
Each kernel draws a style first. A fault that needs several features together is then met far sooner than if every
kernel had a little of each.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from random import Random
from typing import NamedTuple

from tiletick.frontends.hivm.fuzz.kernels import (
    FORMS,
    GLOBALS,
    LENGTHS,
    SCALARS,
    SPACES,
    Body,
    Branch,
    Buffer,
    DataOp,
    ForLoop,
    Scalar,
    Statement,
)

_MAX_STEPS = 14
_NESTING = (0.8, 0.6, 0.3)
"""At each depth, the share of statements that are a loop or a branch."""
_CUBE_SHARE = 0.5
_LAST_ITERATION_GUARDS = 0.2
"""Among the branches inside a loop."""
_SHARING = 0.7
"""How often an op takes a buffer that is already there, and not a new one."""
_VECTOR = {"load": 5, "store": 4, "fill": 2, "abs": 1, "add": 2, "accumulate": 4, "spread": 0.5}
_CUBE = {"nd2nz": 4, "multiply": 3, "multiply_add": 3, "fixpipe": 3}
_BOUNDS = {"constant": 11, "argument": 4, "tiles": 1, "causal": 1, "triangular": 1, "loaded": 1, "ragged": 1}
_TILE = 64
_FILLERS = {"ub": ("load", "load", "fill"), "l1": ("nd2nz",), "l0c": ("multiply",)}
_READ_ONLY, _WRITE_ONLY = ("%src", "%a"), ("%dst", "%c")


class _Style(NamedTuple):
    depth: int
    reductions: float
    """The share of statements that are a loop which accumulates."""
    branches: float
    """Among the loops and branches that are inside a loop."""
    multi_buffers: tuple[float, ...]
    """A kernel takes one of these as the share of its buffers in loops that have several slots."""
    address_reuse: float
    """The share of kernels in which buffers take the addresses of those whose scope has ended."""


_STYLES = (
    _Style(depth=3, reductions=0.3, branches=0.2, multi_buffers=(0.5, 0.9, 0.9), address_reuse=0.25),  # pipelines
    _Style(depth=2, reductions=0.03, branches=0.9, multi_buffers=(0, 0, 0, 0.5), address_reuse=0.8),  # control flow
)


def generate(seed: int, number: int) -> Body:
    """Each kernel has a generator of its own, so that it can be made again without those before it."""
    return _Generator(Random(f"{seed}/{number}")).body([], [], 0)


class _Generator:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._weights = _CUBE if random.random() < _CUBE_SHARE else _VECTOR
        self._style = random.choice(_STYLES)
        self._reuses_addresses = random.random() < self._style.address_reuse
        self._multi_buffers = random.choice(self._style.multi_buffers)
        self._tops: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._unread: set[str] = set()
        """Buffers that hold a load which is not yet sure to have been read."""

    def _name(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"%{prefix}{self._counts[prefix]}"

    def body(self, visible: list[Buffer], loops: list[ForLoop], depth: int) -> Body:
        random, tops, unread = self._random, self._tops.copy(), set(self._unread)
        block = _Block(list(visible), loops)
        for position in range(random.randint(1, 3)):
            if position and self._counts["step"] >= _MAX_STEPS:
                break
            nests = depth < self._style.depth and random.random() < _NESTING[depth]
            branches = random.random() < (self._style.branches if loops else 0.15)
            if depth < self._style.depth and random.random() < self._style.reductions:
                self._reduction(block)
            elif nests:
                block.statements.append(self._branch(block, depth) if branches else self._loop(block, depth))
            else:
                self._step(block, random.choices(list(self._weights), list(self._weights.values()))[0])
        for buffer in block.visible:
            if buffer.name in self._unread - unread:
                self._step(
                    block, "multiply" if buffer.space == "l1" else random.choice(("store", "accumulate")), buffer
                )
        self._unread = unread  # this block may never run
        if self._reuses_addresses:
            self._tops = tops
        return tuple(block.statements)

    def _scalar(self, block: "_Block", form: str, *operands: int | str) -> str:
        block.statements.append(scalar := Scalar(self._name("s"), form, operands))
        return scalar.name

    def _empty_loop(self, block: "_Block") -> ForLoop:
        random, scalar = self._random, partial(self._scalar, block)
        lower: int | str
        upper: int | str
        lower, step = (0, 1) if random.random() < 0.85 else (random.randint(0, 1), random.randint(1, 2))
        outer = block.loops[-1].counter if block.loops else None
        match random.choices(list(_BOUNDS), list(_BOUNDS.values()))[0]:
            case "constant":
                upper = lower + step * random.randint(2, 4)
            case "argument":
                upper = random.choice(SCALARS)
            case "tiles":
                upper = scalar("divsi", random.choice(SCALARS), _TILE)
            case "triangular" if outer:
                upper = scalar("addi", outer, 1)
            case "loaded":
                upper = scalar("loaded", LENGTHS.name, scalar("remui", outer, 32) if outer else 0)
            case "ragged":
                lower, upper = (scalar("loaded", LENGTHS.name, place) for place in (0, 1))
            case _:
                upper = scalar("addi", scalar("block"), 1)
        return ForLoop(self._name("i"), upper, (), lower, step)

    def _loop(self, block: "_Block", depth: int) -> ForLoop:
        loop = self._empty_loop(block)
        return replace(loop, body=self.body(block.visible, [*block.loops, loop], depth + 1))

    def _reduction(self, block: "_Block") -> None:
        """The shape of a row sum or a K loop, which is common in real kernels but seldom comes about by chance."""
        space, update, result = (
            ("l0c", "multiply_add", "fixpipe") if self._weights is _CUBE else ("ub", "accumulate", "store")
        )
        total, loop = self._source(block, space), self._empty_loop(block)
        inner = _Block([], [*block.loops, loop])
        self._step(inner, update, target=total)
        block.statements.append(replace(loop, body=tuple(inner.statements)))
        self._step(block, result, total)

    def _branch(self, block: "_Block", depth: int) -> Branch:
        random = self._random
        counters = [loop.counter for loop in block.loops]
        value, test = random.choice([*SCALARS, *counters * 2]), random.choice(("zero", "nonzero", "odd"))
        if block.loops and random.random() < _LAST_ITERATION_GUARDS:
            loop = block.loops[-1]
            value = self._scalar(block, "subi", loop.upper, self._scalar(block, "addi", loop.counter, loop.step))
            test = random.choice(("zero", "positive"))
        # Real kernels often do the same work in both arms, as for a whole tile and for the tail.
        seed = random.random()
        seeds = random.choice(([seed], [seed, random.random()], [seed, seed]))
        arms = []
        for each in seeds:
            self._random = Random(each)
            arms.append(self.body(block.visible, block.loops, depth + 1))
        self._random = random
        return Branch(value, test, *arms)

    def _step(self, block: "_Block", name: str, first: Buffer | None = None, target: Buffer | None = None) -> None:
        form, random = FORMS[name], self._random
        *sources, last = form.spaces
        read = [first if first and not n else self._source(block, space) for n, space in enumerate(sources)]
        self._unread -= {buffer.name for buffer in read}
        if form.updates:
            target = target or self._source(block, last)
            self._unread.discard(target.name)
        elif last not in _FILLERS:
            target = random.choice([each for each in GLOBALS if each.space == last and each.name not in _READ_ONLY])
        elif target is None:
            free = [each for each in block.visible if each.space == last and each.name not in self._unread]
            target = random.choice(free) if free and random.random() < _SHARING else self._define(block, last)
        if name in ("load", "nd2nz"):
            self._unread.add(target.name)
        self._counts["step"] += 1
        block.statements.append(DataOp(name, tuple(buffer.name for buffer in (*read, target))))

    def _source(self, block: "_Block", space: str) -> Buffer:
        random = self._random
        if space not in _FILLERS:
            readable = [each for each in GLOBALS if each.space == space and each.name not in _WRITE_ONLY]
            return random.choice([readable[0]] * 2 + readable)
        written = [each for each in block.visible if each.space == space]
        if written and random.random() < _SHARING:
            return random.choice(written)
        buffer = self._define(block, space)
        self._step(block, random.choice(_FILLERS[space]), target=buffer)
        return buffer

    def _define(self, block: "_Block", space: str) -> Buffer:
        multiplied = block.loops and self._random.random() < self._multi_buffers
        slots, size, top = (
            self._random.choice((2, 2, 2, 2, 3, 4)) if multiplied else 1,
            SPACES[space].size,
            self._tops[space],
        )
        self._tops[space] += slots * size
        buffer = Buffer(self._name(f"{space}_"), space, tuple(range(top, top + slots * size, size)))
        block.statements.append(buffer)
        block.visible.append(buffer)
        return buffer


class _Block:
    def __init__(self, visible: list[Buffer], loops: list[ForLoop]) -> None:
        self.visible, self.loops = visible, loops
        self.statements: list[Statement] = []
