"""What each ggml op means, as one call of the operator library.

An op takes the device, its node (for the parameters), its output, and its sources, of which some may be None.
Tensors have four axes, in the reverse of ggml's order.
"""

from collections.abc import Callable

from tiletick.frontends import library
from tiletick.frontends.ggml.graph import Node
from tiletick.frontends.ggml.shapes import BINARY, GATED, UNARY
from tiletick.frontends.library import Device, Rotation, Tensor
from tiletick.sim.io.source import InputError

Op = Callable[..., None]

_ROPE_MODES = {0: "normal", 2: "neox", 8: "mrope", 24: "vision", 40: "imrope"}
_TRIANGLES = {0: (True, True), 1: (True, False), 2: (False, True), 3: (False, False)}
"""ggml's four kinds: whether the upper one is kept, and whether with the diagonal."""


def rotation_of(node: Node) -> Rotation:
    if node.integer(2) not in _ROPE_MODES:
        raise InputError(f"ROPE has no mode {node.integer(2)}")
    base, scale, extrapolation, attention, fast, slow = map(node.real, range(5, 11))
    sections = tuple(map(node.integer, range(11, 15)))
    mode = _ROPE_MODES[node.integer(2)]
    return Rotation(node.integer(1), mode, base, scale, extrapolation, attention, fast, slow, node.integer(4), sections)


def flat(tensor: Tensor) -> Tensor:
    """A vector, without its three outer axes."""
    return tensor.select(0, 0).select(0, 0).select(0, 0)


def halves(node: Node, packed: Tensor, up: Tensor | None) -> tuple[Tensor, Tensor]:
    """A GLU's gate, and what that multiplies."""
    if up:
        return packed, up
    first, second = (packed.narrow(3, start, node.ne[0]) for start in (0, node.ne[0]))
    return (second, first) if node.integer(1) else (first, second)


def window_of(node: Node, out: Tensor, part: Tensor) -> Tensor:
    """Where SET and ACC put `part`."""
    row, matrix, batch, start = (node.integer(slot) * 8 // out.dtype.bits for slot in range(4))
    return out.window(part.shape, (batch, matrix, row, 1), start)


def row_numbers(rows: Tensor) -> Tensor:
    """ggml gives them one axis fewer than the table."""
    return rows.select(0, 0)


def _unary(name: str, parameters: int = 0) -> Op:
    return lambda device, node, out, x: library.unary(device, name, out, x, *map(node.real, range(parameters)))


def _binary(name: str) -> Op:
    return lambda device, node, out, a, b: library.binary(device, name, out, a, b)


def _reduction(name: str) -> Op:
    return lambda device, node, out, x: library.reduce_rows(device, name, out.reshape((*x.shape[:3], 1)), x)


def _as_given(function: Op) -> Op:
    return lambda device, node, *tensors: function(device, *tensors)


def _normalisation(function: Op) -> Op:
    return lambda device, node, out, x: function(device, out, x, node.real(0))


def _glu(device: Device, node: Node, out: Tensor, x: Tensor, up: Tensor | None = None) -> None:
    library.glu(device, GATED[node.op], out, *halves(node, x, up))


def _copy(device: Device, node: Node, out: Tensor, x: Tensor, destination: Tensor | None = None) -> None:
    library.copy(device, out, x)


def _by_expert(device: Device, node: Node, out: Tensor, weights: Tensor, x: Tensor, experts: Tensor) -> None:
    out, x, weights, experts = (tensor.select(0, 0) for tensor in (out, x, weights, experts))
    library.matmul_by_expert(device, out, x, weights, experts.select(0, 0))


def _attention(
    device: Device, node: Node, out: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None
) -> None:
    scale, max_bias, softcap = map(node.real, range(3))
    by_head = out.permute((0, 2, 1, 3))
    library.flash_attention(device, by_head, q, k, v, mask, scale=scale, max_bias=max_bias, softcap=softcap)


def _softmax(device: Device, node: Node, out: Tensor, x: Tensor, mask: Tensor | None = None) -> None:
    library.softmax(device, out, x, mask, scale=node.real(0), max_bias=node.real(1))


def _rope(device: Device, node: Node, out: Tensor, x: Tensor, positions: Tensor, factors: Tensor | None = None) -> None:
    rotation = rotation_of(node)
    cos, sin = library.rope_tables(device, flat(positions), rotation, factors and flat(factors))
    library.rope(device, out, x, cos, sin, rotation)


def _get_rows(device: Device, node: Node, out: Tensor, table: Tensor, rows: Tensor) -> None:
    library.get_rows(device, out, table, row_numbers(rows))


def _set_rows(device: Device, node: Node, out: Tensor, x: Tensor, rows: Tensor, table: Tensor | None = None) -> None:
    library.set_rows(device, out, x, row_numbers(rows))


def _set(device: Device, node: Node, out: Tensor, x: Tensor, part: Tensor) -> None:
    library.set_window(device, out, out if node.base else x, window_of(node, out, part), part)


def _accumulate(device: Device, node: Node, out: Tensor, x: Tensor, part: Tensor) -> None:
    if not node.base:
        library.copy(device, out, x)
    window = window_of(node, out, part)
    library.binary(device, "add", window, window, part)


def _triangle(device: Device, node: Node, out: Tensor, x: Tensor) -> None:
    if node.integer(0) not in _TRIANGLES:
        raise InputError(f"TRI has no kind {node.integer(0)}")
    upper, diagonal = _TRIANGLES[node.integer(0)]
    library.triangle(device, out, x, upper=upper, diagonal=diagonal)


def _convolution(device: Device, node: Node, out: Tensor, x: Tensor, weights: Tensor) -> None:
    library.ssm_conv(device, out.select(0, 0), x.select(0, 0), weights.select(0, 0).select(0, 0))


OPS: dict[str, Op] = {
    **{op: _unary(op.lower()) for op in UNARY},
    **{op: _binary(op.lower().removesuffix("1")) for op in BINARY},
    **dict.fromkeys(GATED, _glu),
    **dict.fromkeys(("CPY", "CONT", "DUP"), _copy),
    "SCALE": _unary("scale", 2),
    "CLAMP": _unary("clamp", 2),
    "LEAKY_RELU": _unary("leaky_relu", 1),
    "MUL_MAT": lambda device, node, out, weights, x: library.matmul(device, out, x, weights),
    "MUL_MAT_ID": _by_expert,
    "OUT_PROD": _as_given(library.outer_product),
    "FLASH_ATTN_EXT": _attention,
    "SOFT_MAX": _softmax,
    "ROPE": _rope,
    "NORM": _normalisation(library.layer_norm),
    "RMS_NORM": _normalisation(library.rms_norm),
    "L2_NORM": _normalisation(library.l2_norm),
    "SUM_ROWS": _reduction("sum"),
    "MEAN": _reduction("mean"),
    "ARGMAX": _reduction("argmax"),
    "SUM": _as_given(library.sum_all),
    "CUMSUM": _as_given(library.cumsum),
    "ARGSORT": lambda device, node, out, x: library.argsort(device, out, x, descending=bool(node.integer(0))),
    "TOP_K": lambda device, node, out, x: library.argsort(device, out, x, descending=True),
    "CROSS_ENTROPY_LOSS": _as_given(library.cross_entropy),
    "COUNT_EQUAL": _as_given(library.count_equal),
    "GET_ROWS": _get_rows,
    "SET_ROWS": _set_rows,
    "SET": _set,
    "ACC": _accumulate,
    "FILL": lambda device, node, out, x: library.fill(device, out, node.real(0)),
    "REPEAT": _as_given(library.repeat),
    "CONCAT": lambda device, node, out, a, b: library.concat(device, out, (a, b), 3 - node.integer(0)),
    "PAD": lambda device, node, out, x: library.pad(device, out, x, [node.integer(slot) for slot in (6, 4, 2, 0)]),
    "PAD_REFLECT_1D": lambda device, node, out, x: library.pad_reflect(device, out, x, node.integer(0)),
    "TRI": _triangle,
    "DIAG": _as_given(library.diag),
    "SOLVE_TRI": _as_given(library.solve_triangular),
    "SSM_CONV": _convolution,
}
