"""Point 9: several ops that together compute a function of the library.

They are known by what they compute: each chain of ops on one tile is run on probe values.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import F32, Array, DType
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import SCALAR_OPS, legacy_op, tile_function
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.advice import Advice
from tiletick.tools.advise.rewriting.draft import Draft
from tiletick.tools.advise.rewriting.structure import Structure
from tiletick.tools.advise.study import Study
from tiletick.tools.advise.wording import lines

# The op, and what a kernel calls it.
_LIBRARY = {
    **{name: f"libdevice.{name}" for name in ("round", "trunc", "tanh", "sinh", "cosh", "tan", "atan", "asin")},
    **{name: f"libdevice.{name}" for name in ("acos", "asinh", "acosh", "atanh", "log1p", "expm1", "log10", "cbrt")},
    **{name: f"tl.{name}" for name in ("floor", "ceil", "exp", "exp2", "log", "log2", "sqrt", "rsqrt")},
    **{name: f"tl.{name}" for name in ("erf", "sin", "cos")},
    "absf": "tl.abs",
    "roundeven": "libdevice.rint",
}
_SIZES = np.geomspace(0.031, 5.3, 29)
_TIES = np.array([0.5, 1.5, 2.5, -0.5, -1.5, -2.5])
_EXTREMES = np.array([0, 1e-30, -1e-30, 1e-12, 1, -1, 1e4, -1e4, 1e30, -1e30])
_PROBES = np.r_[_SIZES, -_SIZES, _TIES, _EXTREMES]
_IS_ORDINARY = np.arange(len(_PROBES)) < 2 * len(_SIZES)
_IS_EXTREME = np.arange(len(_PROBES)) >= len(_PROBES) - len(_EXTREMES)
_SMALL = np.abs(_PROBES) < 1.2
"""Where a polynomial is likely to be meant to hold."""
_LONGEST_CHAIN = 200


class _Match(NamedTuple):
    function: str
    argument: Value
    ops: list[Op]
    """The last gives the function's value."""


def spelt_out_functions(study: Study) -> Iterator[Advice]:
    matches = list(_matches(study.structure)) if study.is_tiled else []
    trial = study.best(_with_calls(study.tiled, matches)) if matches else None
    if trial is None and len(matches) > 1:  # one that loses, or is only close, must not hide the others
        matches = [match for match in matches[:4] if study.best(_with_calls(study.tiled, [match]))]
        trial = study.best(_with_calls(study.tiled, matches)) if matches else None
    if trial:
        spelt = "; ".join(
            f"the {len(m.ops)} ops on {lines(op.site for op in m.ops)} compute {m.function}" for m in matches
        )
        calls = " and ".join(dict.fromkeys(f"`{_LIBRARY[match.function]}`" for match in matches))
        sites = [op.site for match in matches for op in reversed(match.ops)]
        change = f"Call {calls}. The results may differ at ties, and in the last digits."
        yield Advice(9, sites, f"On probe values, {spelt}.", change, trial.speedup)


def _evaluate(name: str, op: Op, operands: list[Array], types: list[DType]) -> Array:
    *sources, result = map(Value, types)
    with np.errstate(all="ignore"):
        return np.asarray(tile_function(legacy_op(name, op.site, sources, [result], op.attributes))(*operands))


def _matches(structure: Structure) -> Iterator[_Match]:
    lanewise = [op for op in structure.ops if op.name in SCALAR_OPS and op.results[0].shape]
    if not lanewise:
        return
    probes = _PROBES.astype(np.float32)
    expected: dict[DType, dict[str, Array]] = {}
    found = []
    for argument in dict.fromkeys(x for op in lanewise for x in op.operands if x.shape and x.dtype.kind == "float"):
        with np.errstate(over="ignore"):
            values = {argument: probes.astype(argument.dtype.numpy)}
        # What the function gives on the probes as this type holds them: 1e-30 is 0 in float16.
        held = values[argument].astype(np.float32)
        if argument.dtype not in expected:
            expected[argument.dtype] = {name: _evaluate(name, lanewise[0], [held], [F32, F32]) for name in _LIBRARY}
        chain: list[Op] = []
        for op in lanewise:
            numbers = [None if x in values else structure.number(x) for x in op.operands]
            known = all(x in values or number is not None for x, number in zip(op.operands, numbers))
            if not known or None not in numbers or len(chain) > _LONGEST_CHAIN:
                continue
            operands = [
                values[x] if n is None else np.array(n).astype(x.dtype.numpy) for x, n in zip(op.operands, numbers)
            ]
            result = values[op.results[0]] = _evaluate(
                op.name, op, operands, [x.dtype for x in (*op.operands, *op.results)]
            )
            chain.append(op)
            if name := _function(result.astype(np.float64), expected[argument.dtype], argument.dtype):
                needed = structure.sources(op.results)
                ops = [each for each in chain if each.results[0] in needed]
                found += [_Match(name, argument, ops)] if sum(len(each.operands) > 1 for each in ops) else []
    taken: set[Op] = set()
    for match in sorted(found, key=lambda match: -len(match.ops)):
        if len(match.ops) > 1 and taken.isdisjoint(match.ops):
            taken.update(match.ops)
            yield match


def _function(found: Array, expected: dict[str, Array], dtype: DType) -> str | None:
    """The closest function. Ties only choose between the ways of rounding."""
    tolerance, scores = 2e-3 if dtype.bits >= 32 else 2e-2, {}
    for name, values in expected.items():
        close = np.isclose(found, values, tolerance, tolerance / 4) | ~np.isfinite(values)
        required = _SMALL if name in ("sin", "cos", "tan") else np.ones(len(found), bool)
        # A chain that stays finite where the function does not has a guard, such as an epsilon or a clamp.
        is_guarded = (np.isfinite(found) & ~np.isfinite(values) & (required | _IS_EXTREME)).any()
        if close[required & _IS_ORDINARY].all() and not is_guarded:
            scores[name] = close[~_IS_EXTREME].sum()
    return max(scores, key=scores.__getitem__, default=None)


def _with_calls(launch: TileLaunch, matches: list[_Match]) -> TileLaunch:
    draft = Draft(launch)
    for function, argument, ops in matches:
        first, last = draft.twins[ops[0]], draft.twins[ops[-1]]
        x = draft.expr(first.operands[ops[0].operands.index(argument)])
        with draft.before(last) as b:
            result = b.lanewise(function, x.to(F32) if x.dtype.bits < 32 else x).to(last.results[0].dtype)
        draft.supersede(last, result)
    return draft.finish()
