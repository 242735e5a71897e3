"""What a run did to the user's buffers, in few enough numbers to store, and whether another run did as much."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import Spans
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.timeline.record import State, Timeline

Work = dict[str, Any]
"""`writes` and `reads`: [distinct bytes or None, first byte, last byte] by buffer. `outputs`: a sketch of each."""

_MAX_RUNS = 20_000_000
_PARTS = 32
_RUNTIME_BUFFERS = ("sync_block_lock",)


def work_of(timelines: Iterable[Timeline], outputs: Mapping[str, Array]) -> Work:
    work: Work = {"writes": {}, "reads": {}, "outputs": {key: _sketch(array) for key, array in outputs.items()}}
    for timeline in dict.fromkeys(timelines):
        accesses = timeline.accesses
        ran = timeline.rows.state[accesses.row] == State.DONE
        for verb, modes in (("writes", (Mode.WRITE, Mode.ATOMIC)), ("reads", (Mode.READ,))):
            chosen = ran & np.isin(accesses.mode, modes)
            for number, buffer in enumerate(timeline.allocations):
                if buffer.space == GLOBAL and buffer.given and buffer.name not in _RUNTIME_BUFFERS:
                    touched = _touched(timeline, np.flatnonzero(chosen & (accesses.allocation == number)), buffer.size)
                    before = work[verb].get(buffer.name)
                    if touched and (not before or touched[2] - touched[1] > before[2] - before[1]):
                        work[verb][buffer.name] = touched
    return work


def shortfall(work: Work, base: Work, *, same_values: bool) -> tuple[str, str] | None:
    """A status and its cause, if `work` is not the base point's. `same_values`: both should compute the same."""
    shared = sorted(work["outputs"].keys() & base["outputs"].keys()) if same_values else []
    # A reduction writes the same bytes however much it leaves out. Equal values vouch for it, or else its reads.
    for verb in ("writes",) if shared else ("writes", "reads"):
        for name, (size, first, last) in sorted(base[verb].items()):
            own_size, own_first, own_last = work[verb].get(name, (0, 0, -1))
            if size is not None and own_size is not None and own_size < size:
                return "incomplete", f"{verb} {own_size:,} bytes of {name}; the base point {verb} {size:,}"
            if own_first > first or own_last < last:
                return "incomplete", f"{verb} bytes {own_first}..{own_last} of {name}; the base point {first}..{last}"
    for key in shared:
        if not _alike(work["outputs"][key], base["outputs"][key]):
            return "differs", f"the output {key} is not the base point's"
    return None


def _touched(timeline: Timeline, chosen: Array, size: int | None) -> list[Any] | None:
    """The count is None where only a sample of the blocks ran, or there are too many runs to lay out."""
    accesses = timeline.accesses
    chosen = chosen[np.argsort(accesses.pattern[chosen], kind="stable")]
    numbers, starts = np.unique(accesses.pattern[chosen], return_index=True)
    addresses = map(np.unique, np.split(accesses.address[chosen].astype(np.int64), starts[1:]))
    groups = [(timeline.patterns[number], at) for number, at in zip(numbers.tolist(), addresses)]
    if not (groups := [(pattern, at) for pattern, at in groups if pattern.run and pattern.runs]):
        return None
    counted = sum(pattern.runs * len(at) for pattern, at in groups) <= _MAX_RUNS
    begins = [(at[:, None] + pattern.offsets()).ravel() if counted else at for pattern, at in groups]
    ends = [begin + (pattern.run if counted else pattern.extent) for begin, (pattern, _) in zip(begins, groups)]
    spans = Spans.of_runs(np.concatenate(begins).clip(0, size), np.concatenate(ends).clip(0, size))
    return [spans.size if counted and timeline.exact else None, spans.span[0], spans.span[1] - 1]


def _sketch(array: Array) -> dict[str, Any]:
    """For each stretch of the array, a sum with random signs, the norm, and how many values are not finite.

    The difference of two such sums is about the norm of the arrays' difference, so rounding can be told from a fault.
    """
    try:
        tolerance = min(max(4 * float(ml_dtypes.finfo(array.dtype).eps), 2e-3), 0.25)  # type: ignore[no-untyped-call]
    except ValueError:
        tolerance = 0
    random, parts = np.random.default_rng(0), []
    for part in np.array_split(array.reshape(-1), _PARTS):
        values = part.astype(np.float64)
        odd = ~(np.abs(values) < 1e150)
        values[odd] = 0
        signed = (values * (2 * random.integers(0, 2, len(values), np.int8) - 1)).sum()
        parts.append([float(signed), float(np.sqrt(np.square(values).sum())), int(odd.sum())])
    return {"tolerance": tolerance, "parts": parts}


def _alike(sketch: Mapping[str, Any], base: Mapping[str, Any]) -> bool:
    parts: Sequence[Sequence[float]] = base["parts"]
    typical = float(np.median([norm for _, norm, _ in parts]))
    return all(
        own[2] == odd and max(abs(own[0] - signed), abs(own[1] - norm)) <= base["tolerance"] * max(norm, typical)
        for own, (signed, norm, odd) in zip(sketch["parts"], parts)
    )
