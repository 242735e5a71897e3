"""Tile programs: one block's work as ops on whole tiles.

A value is a scalar (`DType`), a tile (`TileType`), a pointer (a `BufferType` of rank 0 in global memory) or an
on-chip buffer (a `BufferType` in the space `shared`, or in one that a machine names). The ops are those of `sim.ir`,
and those of `value_ops`, `memory_ops` and `program_ops` here.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Region
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.timeline.compilation import Compilation

SHARED = "shared"


@dataclass(eq=False)
class TileProgram:
    name: str
    body: Region
    sources: Mapping[str, str]


class Recipe(NamedTuple):
    """How a frontend made a launch, so that it can be made again with other compile-time constants."""

    constants: Mapping[str, int]
    compile: Callable[[Mapping[str, int]], TileProgram]
    """With some of the constants changed. The program takes the same arguments. It may raise InputError."""
    parameters: Mapping[str, Site]
    """Where each constant and each argument is declared."""
    tuned: Collection[str] = ()
    """The constants that an autotuner chose."""
    launched_at: Site | None = None


@dataclass(eq=False)
class TileLaunch:
    program: TileProgram
    grid: tuple[int, int, int]
    arguments: Sequence[View | int | float]
    """A pointer is a view of rank 0."""
    buffers: Sequence[Buffer]
    options: Mapping[str, Any] = field(default_factory=dict)
    """Such as num_warps, num_stages, multibuffer and unit_flag. A target takes those that it knows."""
    recipe: Recipe | None = None
    compiler: Compilation | None = None
    """How the result is to name the target's lowering, where that stands in for a real compiler."""


def count_option(options: Mapping[str, Any], name: str, default: int) -> int:
    """One of a launch's options that is a whole number."""
    value = options.get(name, default)
    if not hasattr(value, "__index__") or value < 0:
        raise InputError(f"the option `{name}` must be a whole number, not {value!r}")
    return int(value)
