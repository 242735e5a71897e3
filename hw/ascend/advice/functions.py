"""Point 9: several ops that together compute a function of the library.

They are known by what they compute: each chain of ops on one tile is run on probe values.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiletick.sim.advice.study import Study
from tiletick.sim.advice.wording import lines
from tiletick.sim.dtypes import F32, Array, DType
from tiletick.sim.io.source import Site
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.draft import Draft
from tiletick.sim.tile.rewriting.structure import Structure
from tiletick.sim.timeline.advice import Advice

_LIBDEVICE = (
    *(arith.Round, arith.Trunc, arith.Tanh, arith.Sinh, arith.Cosh, arith.Tan, arith.Atan, arith.Asin, arith.Acos),
    *(arith.Asinh, arith.Acosh, arith.Atanh, arith.Log1p, arith.Expm1, arith.Log10, arith.Cbrt),
)
_LANGUAGE = (
    *(arith.Floor, arith.Ceil, arith.Exp, arith.Exp2, arith.Log, arith.Log2, arith.Sqrt, arith.Rsqrt, arith.Erf),
    *(arith.Sin, arith.Cos),
)
_LIBRARY: dict[type[ArithOp], str] = {
    **{kind: f"libdevice.{kind.name}" for kind in _LIBDEVICE},
    **{kind: f"tl.{kind.name}" for kind in _LANGUAGE},
    arith.AbsF: "tl.abs",
    arith.RoundEven: "libdevice.rint",
}
"""What a kernel calls each function."""
_PERIODIC = (arith.Sin, arith.Cos, arith.Tan)
_SIZES = np.geomspace(0.031, 5.3, 29)
_TIES = np.array([0.5, 1.5, 2.5, -0.5, -1.5, -2.5])
_EXTREMES = np.array([0, 1e-30, -1e-30, 1e-12, 1, -1, 1e4, -1e4, 1e30, -1e30])
_PROBES = np.r_[_SIZES, -_SIZES, _TIES, _EXTREMES]
_IS_ORDINARY = np.arange(len(_PROBES)) < 2 * len(_SIZES)
_IS_EXTREME = np.arange(len(_PROBES)) >= len(_PROBES) - len(_EXTREMES)
_SMALL = np.abs(_PROBES) < 1.2
"""A polynomial that stands for a periodic function need hold only here."""
_LONGEST_CHAIN = 200


class _Match(NamedTuple):
    function: type[ArithOp]
    argument: Value
    ops: list[ArithOp]
    """The last gives the function's value."""


def spelt_out_functions(study: Study) -> Iterator[Advice]:
    matches = list(_matches(study.structure)) if study.is_tiled else []
    trial = study.best(_with_calls(study.tiled, matches)) if matches else None
    if trial is None and len(matches) > 1:  # one that loses, or is only close, must not hide the others
        matches = [match for match in matches[:4] if study.best(_with_calls(study.tiled, [match]))]
        trial = study.best(_with_calls(study.tiled, matches)) if matches else None
    if trial:
        spelt = "; ".join(
            f"the {len(m.ops)} ops on {lines(op.site for op in m.ops)} compute {m.function.name}" for m in matches
        )
        calls = " and ".join(dict.fromkeys(f"`{_LIBRARY[match.function]}`" for match in matches))
        sites = [op.site for match in matches for op in reversed(match.ops)]
        change = f"Call {calls}. The results may differ at ties, and in the last digits."
        yield Advice(9, sites, f"On probe values, {spelt}.", change, trial.speedup)


def _applied(op: ArithOp, *operands: Array) -> Array:
    """To arrays of any shape."""
    *sources, result = (Value(value.dtype) for value in (*op.operands, op.result))
    with np.errstate(all="ignore"):
        return np.asarray(replace(op, operands=sources, results=[result]).array_function()(*operands))


def _library_values(site: Site, probes: Array) -> dict[type[ArithOp], Array]:
    calls = (kind.build(site, [Value(F32)], [Value(F32)]) for kind in _LIBRARY)
    return {type(call): _applied(call, probes.astype(np.float32)) for call in calls}


def _matches(structure: Structure) -> Iterator[_Match]:
    lanewise = [op for op in structure.find(ArithOp) if op.result.shape]
    if not lanewise:
        return
    probes = _PROBES.astype(np.float32)
    expected: dict[DType, dict[type[ArithOp], Array]] = {}
    found = []
    for argument in dict.fromkeys(x for op in lanewise for x in op.operands if x.shape and x.dtype.kind == "float"):
        with np.errstate(over="ignore"):
            values = {argument: probes.astype(argument.dtype.numpy)}
        if argument.dtype not in expected:  # on the probes as this type holds them: 1e-30 is 0 in float16
            expected[argument.dtype] = _library_values(lanewise[0].site, values[argument])
        chain: list[ArithOp] = []
        for op in lanewise:
            numbers = [None if x in values else structure.number(x) for x in op.operands]
            known = all(x in values or number is not None for x, number in zip(op.operands, numbers))
            if not known or None not in numbers or len(chain) > _LONGEST_CHAIN:
                continue
            operands = [
                values[x] if n is None else np.array(n).astype(x.dtype.numpy) for x, n in zip(op.operands, numbers)
            ]
            result = values[op.result] = _applied(op, *operands)
            chain.append(op)
            if function := _function(result.astype(np.float64), expected[argument.dtype], argument.dtype):
                needed = structure.sources(op.results)
                ops = [each for each in chain if each.result in needed]
                if any(len(each.operands) > 1 for each in ops):
                    found.append(_Match(function, argument, ops))
    taken: set[Op] = set()
    for match in sorted(found, key=lambda match: -len(match.ops)):
        if len(match.ops) > 1 and taken.isdisjoint(match.ops):
            taken.update(match.ops)
            yield match


def _function(found: Array, expected: dict[type[ArithOp], Array], dtype: DType) -> type[ArithOp] | None:
    """The closest function. It need not match at halves, such as 1.5, but those decide among the ways of rounding."""
    tolerance, scores = 2e-3 if dtype.bits >= 32 else 2e-2, {}
    for kind, values in expected.items():
        close = np.isclose(found, values, tolerance, tolerance / 4) | ~np.isfinite(values)
        required = _SMALL if kind in _PERIODIC else np.ones(len(found), bool)
        # A chain that stays finite where the function does not has a guard, such as an epsilon or a clamp.
        is_guarded = (np.isfinite(found) & ~np.isfinite(values) & (required | _IS_EXTREME)).any()
        if close[required & _IS_ORDINARY].all() and not is_guarded:
            scores[kind] = close[~_IS_EXTREME].sum()
    return max(scores, key=scores.__getitem__, default=None)


def _with_calls(launch: TileLaunch, matches: list[_Match]) -> TileLaunch:
    draft = Draft(launch)
    for function, argument, ops in matches:
        first, last = draft.copy_of(ops[0]), draft.copy_of(ops[-1])
        x = draft.expr(dict(zip(ops[0].operands, first.operands))[argument])
        with draft.before(last) as b:
            result = b.lanewise(function, x.to(F32) if x.dtype.bits < 32 else x).to(last.result.dtype)
        draft.supersede(last, result)
    return draft.finish()
