"""Tile programs: one block's work as ops on whole tiles, with the control flow of `sim.ir.program`.

A value is a scalar (`DType`), a tile (`TileType`), a pointer (a `BufferType` of rank 0 in global memory) or an
on-chip buffer (a `BufferType` in the space `shared`, or in one that a machine names). There are no tiles of pointers:
an access takes one pointer or buffer and a tile of offsets, in elements. Where operands have roles they are written
`role:`; `?` marks an optional one, and attributes are in braces.

Values
    constant {value}                    a scalar
    program_id {axis}, num_programs {axis}
    sub_index, sub_count                which of a block's vector cores this is, and how many it has
    any op of `sim.ir.arith`             lane by lane when the result is a tile. Each operand is a scalar, or a tile of
                                        the result's rank whose sizes are the result's or 1
    arange {start}                      one axis
    broadcast(x), reshape(x), transpose(x) {permutation}, flip(x) {axis}, concat(*tiles) {axis}
    extract_slice(x, *offsets) {steps}, insert_slice(x, part, *offsets) {steps}, extract_element(x, *indices)
    reduce(x) {axis, kind}              sum, prod, max, min, and, or, xor; argmax and argmin give (value, index), the
                                        leftmost of equals. The axis goes, and a last axis leaves a scalar
    scan(x) {axis, kind, reverse}       inclusive; sum or prod
    sort(x) {descending, keep?}         along the last axis; with `keep` (top-k), the result has only so many
    gather(x, indices) {axis}, histogram(x, mask?)
    dot(a, b, accumulator?) {precision} of rank 2, or 3 with a batch

Memory
    advance(pointer, offset)            and `retype`, `pointer`, `offset`, `resolve` and `subview`, as in `sim.ir.views`
    load(pointer:, offsets:?, mask:?, other:?) {is_async, volatile}      masked-off lanes without `other` are 0
    store(pointer:, offsets:?, value:, mask:?)
    atomic(pointer:, offsets:?, value:, compare:?, mask:?) {kind, semantics}
                                        add, max, min, and, or, xor, xchg or cas; gives the old values
    alloc {layout?}                     an on-chip buffer. As a `pointer:` its offsets count row-major from its start.
                                        `layout` is "mma", or a swizzle: (vector, per_phase, max_phase, order)
    read(buffer), write(buffer, tile)   a whole buffer

Order
    barrier                             of the block's own threads
    partitions(*arguments) {warps}      regions that run concurrently and join; the first yields the results
    pipe(*buffers) {capacity, readers, one_shot, name}        gives a handle, an i32
    pipe_acquire, pipe_commit, pipe_close (handle, iteration)
    pipe_wait(handle, iteration) {reader} -> closed, pipe_release(handle, iteration) {reader}
    core_set, core_wait {sender, receiver, id, sender_pipe, receiver_pipe}, core_barrier {mode, id}

Others
    print(*values) {prefix, hex}, assert(condition) {message}
    hint(x) {name, value}               advice to a lowering, with no result; `for` and `scope` carry theirs as
                                        attributes (num_stages, unroll, bind_sub_block, core)

Any op may have the attribute `from`, the source-level call that it is part of ("extract_tile", "cumsum", "rand").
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
