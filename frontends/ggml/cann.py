"""The aclnn calls that llama.cpp's CANN backend makes for each op, each played by a kernel of the operator library.

The sequences are those of ggml-cann/aclnn_ops.cpp at ggml's commit 06ef1d5d (pull request 21204) and at its parent.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import cast

import numpy as np

from tiletick.frontends import library
from tiletick.frontends.ggml.calls import Calls
from tiletick.frontends.ggml.ops import flat, halves, rotation_of, window_of
from tiletick.frontends.ggml.shapes import GATED, UNARY
from tiletick.frontends.library import Quantised, Tensor
from tiletick.frontends.library.quantised import staged_matmul
from tiletick.sim.dtypes import BF16, F16, F32, I8, I64, DType

_MOST_QUANTISED_ROWS = 65535
_HEAD_MULTIPLE = 16

ONE_CALL = {
    **{op: op.title().replace("_", "") for op in UNARY},
    "ADD": "Add",
    "ADD1": "Add",
    "SUB": "Sub",
    "MUL": "Mul",
    "DIV": "Div",
    "SCALE": "Muls",
    "CLAMP": "Clamp",
    "SQR": "Mul",
    "SGN": "Sign",
    "STEP": "GtScalar",
    "LEAKY_RELU": "LeakyRelu",
    "NORM": "LayerNorm",
    "SUM": "ReduceSum",
    "SUM_ROWS": "ReduceSum",
    "MEAN": "Mean",
    "ARGMAX": "ArgMax",
    "CUMSUM": "Cumsum",
    "REPEAT": "Repeat",
    "CONCAT": "Cat",
    "PAD": "ConstantPadNd",
    "FILL": "InplaceFillScalar",
    "SOLVE_TRI": "TriangularSolve",
    "SSM_CONV": "Convolution",
}


def launch_node(call: Calls, *tensors: Tensor | None) -> None:
    """`tensors` are the output and the sources. A ROPE has its tables in the place of its positions and factors."""
    if call.node.op in ONE_CALL:
        call.whole(ONE_CALL[call.node.op], *tensors)
    else:
        SEQUENCES[call.node.op](call, *tensors)


def _slices(out: Tensor) -> Iterator[Callable[[Tensor], Tensor]]:
    """For each matrix of `out`, how to take the matching one of a tensor whose matrices are shared by neighbours."""
    for batch, matrix in product(*map(range, out.shape[:2])):

        def matching(tensor: Tensor, batch: int = batch, matrix: int = matrix) -> Tensor:
            outer = tensor.narrow(0, batch * tensor.shape[0] // out.shape[0], 1)
            return outer.narrow(1, matrix * tensor.shape[1] // out.shape[1], 1)

        yield matching


def _mul_mat(call: Calls, out: Tensor, weights: Tensor, x: Tensor) -> None:
    if isinstance(weights.dtype, Quantised):
        x, staged = call.cast(x, F16), call.staged(out, F16)
        for part, first in product(_slices(out), range(0, out.shape[3], _MOST_QUANTISED_ROWS)):
            count = min(_MOST_QUANTISED_ROWS, out.shape[3] - first)
            columns, rows = part(staged).narrow(3, first, count), part(weights).narrow(2, first, count)
            _quantised_product(call, columns, part(x), rows)
        call.deliver(out, staged)
    elif out.shape[:2] == (1, 1):
        _half_product(call, "Mm", out, x, weights)
    else:  # cubeMathType 1: operands of two types become F32, which is multiplied as HF32
        dtype = weights.dtype if weights.nz or x.dtype is weights.dtype else F32
        call("Matmul", library.matmul, out, call.cast(x, dtype), call.cast(weights, dtype), hf32=dtype is F32)


def _half_product(call: Calls, name: str, out: Tensor, x: Tensor, weights: Tensor) -> None:
    """cubeMathType 2: the product is of F16 and gives F16. The casts are kernels inside the one call."""
    dtype = cast(DType, weights.dtype) if weights.nz or x.dtype is weights.dtype is BF16 else F16
    call(name, library.matmul, staged := call.staged(out, dtype), call.cast(x, dtype), call.cast(weights, dtype))
    call.deliver(out, staged)


def _quantised_product(call: Calls, out: Tensor, x: Tensor, weights: Tensor) -> None:
    """Of one matrix each."""
    call("WeightQuantBatchMatmulV2", staged_matmul, *(each.permute((-2, -1)) for each in (out, x, weights)))


def _mul_mat_id(call: Calls, out: Tensor, weights: Tensor, x: Tensor, experts: Tensor) -> None:
    _, tokens, used, rows = out.shape
    chosen = call.scratch(weights.dtype, (used, rows, weights.shape[3]))
    quantised = isinstance(weights.dtype, Quantised)
    x, staged = (call.cast(x, F16), call.staged(out, F16)) if quantised else (x, out)
    for token in range(tokens):
        numbers = flat(experts.narrow(2, token, 1))
        for target, table in zip(_expert_rows(chosen), _expert_rows(weights.select(0, 0))):
            call("IndexSelect", library.get_rows, target, table, numbers)
        products, inputs = (tensor.select(1, token).permute((1, 0, 2)) for tensor in (staged, x))
        if quantised:
            for slot in range(used):
                row = inputs.select(0, slot % inputs.shape[0])
                _quantised_product(call, products.select(0, slot), row, chosen.select(0, slot))
        else:
            _half_product(call, "BatchMatMul", products, inputs, chosen)
    call.deliver(out, staged)


def _expert_rows(matrices: Tensor) -> list[Tensor]:
    """Each expert as one row: of its elements, or of its integers' bytes and then of its scales."""
    count, rows, columns = matrices.shape
    if not isinstance(matrices.dtype, Quantised):
        return [matrices.reshape((count, rows * columns))]
    integers = Tensor.dense(matrices.buffer, I8, (count, rows * columns * matrices.dtype.bits // 8), matrices.offset)
    scales = matrices.group_scales
    return [integers, scales.reshape((count, scales.size // count))]


def _out_prod(call: Calls, out: Tensor, a: Tensor, b: Tensor) -> None:
    if call.rewritten("out_prod"):
        for part in _slices(out):
            call.whole("Matmul", part(out), part(a), part(b))
        return
    call("InplaceZero", library.fill, out, 0.0)
    term = call.scratch(F32, (1, 1, *out.shape[2:]))
    for part, k in product(_slices(out), range(a.shape[2])):
        call("Ger", library.binary, "mul", term, part(b).narrow(2, k, 1).transpose(), part(a).narrow(2, k, 1))
        call("InplaceAdd", library.binary, "add", part(out), part(out), term)


def _attention(call: Calls, out: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> None:
    operands, width = [call.cast(q, F16), k, v], out.shape[3]
    if mask and mask.shape[1] < q.shape[1]:  # the kernel reads a mask for each head, and aclnn makes the copies
        rows = mask.narrow(2, 0, q.shape[2])
        mask = call.scratch(mask.dtype, (rows.shape[0], q.shape[1], *rows.shape[2:]))
        call("BroadcastTo", library.repeat, mask, rows)
    if width % _HEAD_MULTIPLE == 0:
        call.whole("FusedInferAttentionScoreV2", staged := call.staged(out, F16), *operands, mask)
    else:
        wider = width + -width % _HEAD_MULTIPLE
        result, *padded = (call.scratch(F16, (*tensor.shape[:3], wider)) for tensor in (out, *operands))
        for target, operand in zip(padded, operands):
            call("ConstantPadNd", library.pad, target, operand)
        call.whole("FusedInferAttentionScoreV2", result, *padded, mask)
        call("Slice", library.copy, staged := call.staged(out, F16), result.narrow(3, 0, width))
    call.deliver(out, staged)


def _softmax(call: Calls, out: Tensor, x: Tensor, mask: Tensor | None = None) -> None:
    call("Muls", library.unary, "scale", scores := call.scratch(F32, x.shape), x, call.node.real(0), 0.0)
    if max_bias := call.node.real(1):  # ALiBi, whose slopes CANN works out in further small calls
        call("Softmax", library.softmax, out, scores, mask, max_bias=max_bias)
        return
    if mask:
        call("InplaceAdd", library.binary, "add", scores, scores, mask.narrow(2, 0, x.shape[2]))
    call("Softmax", library.softmax, out, scores)


def rope_tables(call: Calls, positions: Tensor, factors: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The library makes both tables in one kernel, which stands for Mul. The other calls run for their time alone."""
    rotation = rotation_of(call.node)
    frequencies = call.scratch(F32, (rotation.dimensions // 2,))
    angles, values = (call.scratch(F32, (call.node.ne[2], frequencies.size)) for _ in range(2))
    if factors:
        call("Div", library.binary, "div", frequencies, frequencies, flat(factors).narrow(0, 0, frequencies.size))
    if positions.size > call.node.ne[2]:
        call("IndexSelect", library.copy, angles, values)
    cos, sin = call("Mul", library.rope_tables, flat(positions), rotation, factors and flat(factors))
    repeat = "RepeatInterleaveIntWithDim" if rotation.mode == "normal" else "Repeat"
    for function in ("sin", "cos"):
        call(function.title(), library.unary, function, values, angles)
        call(repeat, library.repeat, call.scratch(F32, (call.node.ne[2], rotation.dimensions)), values)
    return cos, sin


def _rope(call: Calls, out: Tensor, x: Tensor, cos: Tensor, sin: Tensor) -> None:
    rotation = rotation_of(call.node)
    x, staged = call.cast(x, F32), call.staged(out, F32)
    turned = x.shape[3] if rotation.mode == "vision" else rotation.dimensions
    head, rest = x.narrow(3, 0, turned), x.shape[3] - turned
    if rest:
        call("InplaceCopy", library.copy, dense := call.scratch(F32, head.shape), head)
        head = dense
    call("RotaryPositionEmbedding", library.rope, staged.narrow(3, 0, turned), head, cos, sin, rotation)
    if rest:
        call("InplaceCopy", library.copy, staged.narrow(3, turned, rest), x.narrow(3, turned, rest))
    call.deliver(out, staged)


def _rms_norm(call: Calls, out: Tensor, x: Tensor) -> None:
    call("RmsNorm", library.rms_norm, out, x, call.node.real(0), _ones(call, x))


def add_rms_norm(call: Calls, out: Tensor, total: Tensor, a: Tensor, b: Tensor) -> None:
    call("AddRmsNorm", library.rms_norm, out, a, call.node.real(0), _ones(call, a), residual=b, total=total)


def _ones(call: Calls, x: Tensor) -> Tensor:
    """The learned scale is the next node, so the norm gets a gamma of ones."""
    width = x.shape[3]
    ones = call.device.buffer("ones", 4 * width, fill=lambda: np.ones(width, np.float32), cached=True)
    return Tensor.dense(ones, F32, (width,))


def _l2_norm(call: Calls, out: Tensor, x: Tensor) -> None:
    norms = floored = call.scratch(F32, (*x.shape[:3], 1))
    call("Norm", library.reduce_rows, "norm", norms, x)
    least, most = call.node.real(0), float(np.finfo(np.float32).max)
    if not call.rewritten("l2_norm"):
        call("Clamp", library.unary, "clamp", norms, norms, least, most)
    elif least > 0:
        call("ClampMin", library.unary, "clamp", floored := call.scratch(F32, norms.shape), norms, least, most)
    call("Div", library.binary, "div", out, x, floored)


def _glu(call: Calls, out: Tensor, x: Tensor, up: Tensor | None = None) -> None:
    node = call.node
    fused = {"SWIGLU": "SwiGlu", "GEGLU": "GeGluV3", "GEGLU_ERF": "GeGluV3"}.get(node.op)
    if fused and call.rewritten("glu") and not up and not node.integer(1):
        call.whole(fused, out, x)
        return
    gate, up = halves(node, x, up)
    call(ONE_CALL[GATED[node.op].upper()], library.unary, GATED[node.op], out, gate)
    call("InplaceMul", library.binary, "mul", out, out, up)


def _rows_of(rows: Tensor, out: Tensor) -> Iterator[Tensor]:
    """The row numbers for each of `_slices`. Their batch axes repeat."""
    for batch, matrix in product(*map(range, out.shape[:2])):
        yield rows.narrow(1, batch % rows.shape[1], 1).narrow(2, matrix % rows.shape[2], 1)


def _get_rows(call: Calls, out: Tensor, table: Tensor, rows: Tensor) -> None:
    table = call.cast(table, out.element, "Mul" if isinstance(table.dtype, Quantised) else "Cast")  # all of it
    for part, numbers in zip(_slices(out), _rows_of(rows, out)):
        call.whole("GatherV2" if call.rewritten("get_rows") else "IndexSelect", part(out), part(table), numbers)


def _set_rows(call: Calls, out: Tensor, x: Tensor, rows: Tensor, table: Tensor | None = None) -> None:
    x = call.cast(x, out.element)
    for part, numbers in zip(_slices(out), _rows_of(rows, out)):
        call.whole("InplaceIndexCopy", part(out), part(x), numbers)


def _copy(call: Calls, out: Tensor, x: Tensor, destination: Tensor | None = None) -> None:
    if x.shape != out.shape and not x.contiguous:
        call("InplaceCopy", library.copy, dense := call.scratch(x.dtype, x.shape), x)
        x = dense
    call("InplaceCopy" if x.dtype is out.dtype else "Cast", library.copy, out, x)


def _set(call: Calls, out: Tensor, x: Tensor, part: Tensor) -> None:
    if not call.node.base:
        call("Memcpy", library.copy, out, x)
    window = window_of(call.node, out, part)
    if call.node.op == "ACC":
        call("InplaceAdd", library.binary, "add", window, window, part)
    else:
        call("InplaceCopy", library.copy, window, part)


def _diag(call: Calls, out: Tensor, x: Tensor) -> None:
    call("InplaceFillScalar", library.fill, out, 0.0)
    batch, matrix, row, column = out.strides
    call("InplaceCopy", library.copy, replace(out, shape=x.shape, strides=(batch, matrix, 0, row + column)), x)


def _argsort(call: Calls, out: Tensor, x: Tensor) -> None:
    call.whole("Argsort", order := call.staged(out, I64), x)
    call.deliver(out, order)


def _cross_entropy(call: Calls, out: Tensor, logits: Tensor, labels: Tensor) -> None:
    total, by_row = call.scratch(F32, out.shape), call.scratch(F32, (*logits.shape[:3], 1))
    if call.rewritten("cross_entropy_loss"):
        # The library's kernel also takes the mean, so the two calls after it run for their time alone.
        call.whole("SoftmaxCrossEntropyWithLogits", out, logits, labels)
        call("ReduceSum", library.sum_all, total, by_row)
        call("Muls", library.unary, "scale", total, total, 1.0, 0.0)
        return
    call("LogSoftmax", library.softmax, terms := call.scratch(F32, logits.shape), logits, log=True)
    call("Mul", library.binary, "mul", terms, terms, labels)
    call("ReduceSum", library.reduce_rows, "sum", by_row, terms)
    call("ReduceSum", library.sum_all, total, by_row)
    call("Muls", library.unary, "scale", out, total, -1 / by_row.size, 0.0)


def _pad_reflect(call: Calls, out: Tensor, x: Tensor) -> None:
    step = x.shape[0] if call.rewritten("pad_reflect_1d") else 1
    for batch in range(0, x.shape[0], step):
        call.whole("ReflectionPad1d", out.narrow(0, batch, step), x.narrow(0, batch, step))


def _count_equal(call: Calls, out: Tensor, a: Tensor, b: Tensor) -> None:
    name = "EqTensor" if call.rewritten("count_equal") else "InplaceEqTensor"
    call(name, library.binary, "eq", same := call.scratch(a.dtype, a.shape), a, b)
    call("ReduceSum", library.sum_all, out, same)


SEQUENCES: dict[str, Callable[..., None]] = {
    **dict.fromkeys(GATED, _glu),
    **dict.fromkeys(("CPY", "CONT", "DUP"), _copy),
    **dict.fromkeys(("SET", "ACC"), _set),
    "MUL_MAT": _mul_mat,
    "MUL_MAT_ID": _mul_mat_id,
    "OUT_PROD": _out_prod,
    "FLASH_ATTN_EXT": _attention,
    "SOFT_MAX": _softmax,
    "ROPE": _rope,
    "RMS_NORM": _rms_norm,
    "L2_NORM": _l2_norm,
    "GET_ROWS": _get_rows,
    "SET_ROWS": _set_rows,
    "TRI": lambda call, out, x: call.whole("Triu" if call.node.integer(0) < 2 else "Tril", out, x),
    "DIAG": _diag,
    "ARGSORT": _argsort,
    "CROSS_ENTROPY_LOSS": _cross_entropy,
    "PAD_REFLECT_1D": _pad_reflect,
    "COUNT_EQUAL": _count_equal,
}
