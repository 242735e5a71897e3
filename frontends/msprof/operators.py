"""Which library op stands for each of CANN's op types."""

import re
from collections.abc import Callable
from functools import partial
from math import prod

from tiletick.frontends import library
from tiletick.frontends.library import Tensor
from tiletick.frontends.msprof import matmuls
from tiletick.frontends.msprof.calls import Call, Shape
from tiletick.frontends.msprof.matmuls import broadcast
from tiletick.frontends.msprof.table import Task
from tiletick.sim.dtypes import BF16, F16, F32, I8, I32
from tiletick.sim.io.source import InputError

Model = Callable[[Call], None]

_EPS = 1e-6
_UNARY = {
    **{name: name for name in ("abs", "neg", "exp", "expm1", "log", "sqrt", "rsqrt", "reciprocal", "sin", "cos")},
    **{name: name for name in ("tanh", "sigmoid", "relu", "elu", "gelu", "softplus", "floor", "ceil", "round")},
    "square": "sqr",
    "sign": "sgn",
    "swish": "silu",
    "silu": "silu",
    "fastgelu": "gelu_quick",
    "logicalnot": "not",
    "leakyrelu": "leaky_relu",
    "clipbyvalue": "clamp",
    "hardswish": "hardswish",
    "hardsigmoid": "hardsigmoid",
}
_ARITHMETIC = {"add": "add", "axpy": "add", "sub": "sub", "mul": "mul", "div": "div", "realdiv": "div"}
_ARITHMETIC |= {"maximum": "max", "minimum": "min", "adds": "add", "muls": "mul", "biasadd": "add"}
_PREDICATES = {"equal": "eq", "notequal": "ne", "less": "lt", "lessequal": "le", "greater": "gt", "greaterequal": "ge"}
_PREDICATES |= {"logicaland": "and", "logicalor": "or"}
_REDUCTIONS = {"reducesum": "sum", "reducemean": "mean", "reducemax": "max", "reducemin": "min", "lpnormreduce": "norm"}
_REDUCTIONS |= {"argmax": "argmax", "argmaxwithvalue": "argmax"}
_DATA_DEPENDENT = {
    "nonzero": "how many elements are not zero",
    "sparseflashattention": "the sequence lengths",
    "lightningindexer": "the sequence lengths",
    "ringmlaprefillbf16kernel": "the sequence lengths",
    "pagedattention": "the sequence lengths",
    "memset": "sizes that are attributes",
}


def model_for(task: Task) -> Model:
    """Versions of an op (MatMulV3) and its forms with constant inputs (ConcatD) do the same work."""
    if task.core.upper() in ("HCCL", "COMMUNICATION") or task.type.lower().startswith("hcom"):
        raise InputError("communication between devices is not modelled")
    if task.core.upper() in ("AI_CPU", "AICPU"):
        raise InputError("it ran on the AI CPU, which is not modelled")
    family = re.sub(r"(?i:v\d+)?D?(AiCore)?$", "", task.type, count=1).lower()
    if family in _DATA_DEPENDENT:
        raise InputError(f"the work depends on {_DATA_DEPENDENT[family]}, which a profile does not record")
    if model := MODELS.get(task.type.lower()) or MODELS.get(family):
        return model
    raise InputError(f"the op type {task.type[:60]} is not modelled" if task.type else "the row has no op type")


def _like(call: Call, x: Tensor, position: int = 0) -> Tensor:
    return call.output(x.shape, x.element, position)


def _unary(name: str, call: Call) -> None:
    x = call.tensor(0)
    library.unary(call.device, name, _like(call, x), x, *(0.5, 2.0)[: library.UNARY[name]])


def _binary(name: str, call: Call) -> None:
    a = call.tensor(0)
    b = call.tensor(1) if call.has(1) else call.empty(a.element, (1,), "scalar")
    promoted = max(a, b, key=lambda x: (x.size > 1, x.element.kind == "float", x.element.bits)).element
    out = call.output(broadcast(a.shape, b.shape), I8 if name in _PREDICATES.values() else promoted)
    library.binary(call.device, name, out, a, b)


def _select(call: Call) -> None:
    condition, a, b = map(call.tensor, range(3))
    library.where(call.device, call.output(broadcast(condition.shape, a.shape, b.shape), a.element), condition, a, b)


def _masked_fill(call: Call) -> None:
    x, mask = call.tensor(0), call.tensor(1)
    library.where(call.device, _like(call, x), mask, call.empty(x.element, (1,), "value"), x)


def _adamw(call: Call) -> None:
    """The gradient follows seven scalars."""
    weights, mean, square, gradient = (call.tensor(position, weights=True) for position in (0, 1, 2, 10))
    library.adamw(call.device, weights, gradient, mean, square, rate=1e-3, step=2, decay=0.1)


def _glu(name: str, call: Call) -> None:
    x = call.tensor(0)
    half = x.shape[-1] // 2
    out = call.output((*x.shape[:-1], half), x.element)
    library.glu(call.device, name, out, x.narrow(-1, 0, half), x.narrow(-1, half, half))


def _normalised(call: Call, position: int, gamma: int) -> Tensor:
    """The input, with the axes that the weights cover as one. Without weights, that is the last."""
    x = call.tensor(position)
    length = prod(call.argument(gamma).shape) if call.has(gamma) else x.shape[-1]
    return x.reshape([x.size // max(length, 1), length])


def _weights(call: Call, position: int) -> Tensor | None:
    return call.tensor(position, [prod(call.argument(position).shape)], weights=True) if call.has(position) else None


def _rms_norm(call: Call) -> None:
    x = _normalised(call, 0, 1)
    library.rms_norm(call.device, _like(call, x), x, _EPS, _weights(call, 1))


def _add_rms_norm(call: Call) -> None:
    x, residual = _normalised(call, 0, 2), _normalised(call, 1, 2)
    out, total = _like(call, x), _like(call, x, 2)
    library.rms_norm(call.device, out, x, _EPS, _weights(call, 2), residual=residual, total=total)


def _layer_norm(call: Call) -> None:
    # LayerNormV4 lists the normalised shape, as integers, before the weights.
    gamma = 1 + (call.has(1) and call.argument(1).dtype.kind != "float")
    x = _normalised(call, 0, gamma)
    library.layer_norm(call.device, _like(call, x), x, _EPS, _weights(call, gamma), _weights(call, gamma + 1))


def _softmax(call: Call, *, log: bool = False) -> None:
    x = call.tensor(0)
    call.assumptions.append("along the last axis")
    library.softmax(call.device, _like(call, x), x, call.tensor(1) if call.has(1) else None, log=log)


def _reduce(name: str, call: Call) -> None:
    x, given = call.tensor(0), call.given_shape()
    if given is None and x.rank > 1:
        call.assumptions.append("along the last axis")
        given = x.shape[:-1]
    kept = prod(given or ())
    if kept == 1 and name in ("sum", "mean", "norm"):
        return library.sum_all(call.device, call.output([1], x.element), x)
    if not kept or x.size % kept:
        raise InputError(f"{list(x.shape)} cannot be reduced to {list(given or ())}")
    trailing = kept in [prod(x.shape[:axis]) for axis in range(x.rank + 1)]
    x = x.reshape([kept, x.size // kept]) if trailing else x.reshape([x.size // kept, kept]).transpose()
    return library.reduce_rows(call.device, name, call.output([kept, 1], I32 if name == "argmax" else x.element), x)


def _quantise(call: Call) -> None:
    x = call.tensor(0)
    library.quantise(call.device, call.output(x.shape, I8), x, call.tensor(1, weights=True), call.optional(2))


def _quantise_rows(call: Call) -> None:
    x = call.tensor(0)
    library.quantise_rows(call.device, call.output(x.shape, I8), call.output((*x.shape[:-1], 1), F32, 1), x)


def _rotary(call: Call) -> None:
    x = call.tensor(0)
    half = x.shape[-1] // 2
    cos, sin = (call.tensor(position, [prod(call.argument(position).shape[:-1]), half]) for position in (1, 2))
    x = x.reshape([1, cos.shape[0], x.size // max(2 * cos.size, 1), 2 * half])
    library.rope(call.device, _like(call, x), x, cos, sin, library.Rotation(2 * half, "neox"))


def _cast(call: Call) -> None:
    x = call.tensor(0)
    usual = {F32: BF16, F16: F32, BF16: F32}.get(x.element, x.element)
    if not call.gives_output_type():
        call.assumptions.append(f"the output is as wide as {usual}")
    library.copy(call.device, call.output(x.shape, usual), x)


def _move(call: Call) -> None:
    x = call.tensor(0)
    library.copy(call.device, _like(call, x), x)


def _fill(call: Call) -> None:
    x = call.tensor(0)
    library.fill(call.device, _like(call, x), 1)


def _fill_shape(call: Call) -> None:
    library.fill(call.device, call.output(call.needed_shape(), call.argument(1).dtype), 1)


def _repeat(call: Call) -> None:
    x = call.tensor(0)
    library.repeat(call.device, call.output(call.needed_shape(), x.element), x)


def _slice(call: Call) -> None:
    x, shape = call.tensor(0), call.needed_shape()
    if len(shape) == x.rank and all(size <= whole for size, whole in zip(shape, x.shape)):
        x = x.window(shape, x.strides)
    else:
        call.assumptions.append("the part is contiguous")
        x = call.tensor(0, shape or (1,))
    library.copy(call.device, _like(call, x), x)


def _transpose(call: Call) -> None:
    x, shape = call.tensor(0), call.needed_shape()
    left, order = list(range(x.rank)), list[int]()
    if sorted(shape) != sorted(x.shape):
        raise InputError(f"{list(shape)} is not a transpose of {list(x.shape)}")
    for size in reversed(shape):
        order.insert(0, max(axis for axis in left if x.shape[axis] == size))
        left.remove(order[0])
    if len(set(shape)) < len(shape):
        call.assumptions.append("axes of equal size keep their order")
    library.copy(call.device, call.output(shape, x.element), x.permute(order))


def _concat(call: Call) -> None:
    first = call.argument(0)
    parts = [call.tensor(at) for at, each in enumerate(call.inputs) if each and each.shape and each.type == first.type]
    shapes = [part.shape for part in parts] + [call.given_shape() or first.shape]
    axis = next((axis for axis, sizes in enumerate(zip(*shapes)) if len(set(sizes)) > 1), 0)
    if not parts or any(part.rank != parts[0].rank for part in parts):
        raise InputError("the parts are not tensors of one rank")
    shape = _with(first.shape, axis, sum(part.shape[axis] for part in parts))
    library.concat(call.device, call.output(shape, first.dtype), parts, axis)


def _with(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _pad(call: Call) -> None:
    x = call.tensor(0)
    library.pad(call.device, call.output(call.needed_shape(), x.element), x)


def _gather(call: Call, numbers: int = 1) -> None:
    """Index has the sizes and strides before its index tensors, of which several pick single elements."""
    table = call.tensor(0, weights=True)
    axes = min(max(sum(map(call.has, range(numbers, len(call.inputs)))), 1), table.rank) if numbers > 1 else 1
    rows = call.tensor(numbers, [prod(call.argument(numbers).shape)])
    table = table.reshape([prod(table.shape[:axes]), prod(table.shape[axes:])])
    call.assumptions.append("along the first axis")
    library.get_rows(call.device, call.output((rows.size, table.shape[1]), table.element), table, rows)


def _triangle(call: Call) -> None:
    x = call.tensor(0)
    x = x.ranked(max(x.rank, 2))
    library.triangle(call.device, _like(call, x), x, upper=False, diagonal=True)


def _cumsum(call: Call) -> None:
    x = call.tensor(0)
    call.assumptions.append("along the last axis")
    library.cumsum(call.device, _like(call, x), x)


MODELS: dict[str, Model] = {
    **dict.fromkeys(("matmul", "batchmatmul"), matmuls.matmul),
    "quantbatchmatmul": matmuls.quantised_matmul,
    "groupedmatmul": matmuls.grouped_matmul,
    **dict.fromkeys(
        ("flashattentionscore", "fusedinferattentionscore", "promptflashattention", "increflashattention"),
        matmuls.attention,
    ),
    **{family: partial(_unary, name) for family, name in _UNARY.items()},
    **{family: partial(_binary, name) for family, name in (_ARITHMETIC | _PREDICATES).items()},
    **{family: partial(_reduce, name) for family, name in _REDUCTIONS.items()},
    "select": _select,
    "maskedfill": _masked_fill,
    "applyadamw": _adamw,
    "lpnormupdate": partial(_unary, "sqrt"),
    "swiglu": partial(_glu, "silu"),
    "geglu": partial(_glu, "gelu"),
    **dict.fromkeys(("rmsnorm", "gemmarmsnorm"), _rms_norm),
    **dict.fromkeys(("addrmsnorm", "inplaceaddrmsnorm"), _add_rms_norm),
    "layernorm": _layer_norm,
    **dict.fromkeys(("softmax", "scaledmaskedsoftmax"), _softmax),
    "logsoftmax": partial(_softmax, log=True),
    "ascendquant": _quantise,
    "dynamicquant": _quantise_rows,
    **dict.fromkeys(("rotarypositionembedding", "rotarymul"), _rotary),
    "cast": _cast,
    **dict.fromkeys(("tensormove", "assign"), _move),
    **dict.fromkeys(("zeroslike", "oneslike"), _fill),
    "fill": _fill_shape,
    **dict.fromkeys(("broadcastto", "tile"), _repeat),
    **dict.fromkeys(("slice", "stridedslice", "asstrided"), _slice),
    "transpose": _transpose,
    "concat": _concat,
    "pad": _pad,
    "gather": _gather,
    "index": partial(_gather, numbers=3),
    **dict.fromkeys(("tril", "triu"), _triangle),
    "cumsum": _cumsum,
}
"""By op type, in lower case and without its version."""
