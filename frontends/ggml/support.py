"""Which nodes a device takes. CANN's rules are those of `ggml_backend_cann_supports_op` at ggml's commit 06ef1d5d."""

from collections.abc import Callable

from tiletick.frontends.ggml.backend import NEW_OPS, Backend
from tiletick.frontends.ggml.graph import VIEWS, Node
from tiletick.frontends.ggml.shapes import BINARY, GATED, UNARY

FLOATS = frozenset({"f32", "f16", "bf16"})
QUANTISED = frozenset({"q8_0", "q4_0"})
_PLAIN = FLOATS | {"i8", "i16", "i32", "i64"}
_WIDEST_ROPE = 896

_CANN_ALWAYS = frozenset(
    """NONE NORM RMS_NORM L2_NORM GROUP_NORM CONCAT REPEAT DUP SET ACC SUM SUM_ROWS MEAN ARGSORT ARGMAX CLAMP LEAKY_RELU
    DIAG_MASK_INF SSM_CONV PAD_REFLECT_1D COUNT_EQUAL CROSS_ENTROPY_LOSS ARANGE TIMESTEP_EMBEDDING IM2COL POOL_2D
    UPSCALE CONV_TRANSPOSE_1D GATED_LINEAR_ATTN""".split()  # noqa: SIM905
).union(VIEWS, BINARY, GATED, UNARY - {"EXPM1", "FLOOR", "CEIL", "ROUND", "TRUNC"})


def _first(node: Node) -> str:
    return (node.source(0) or node).type


def _weights(node: Node, floats: frozenset[str]) -> bool:
    if _first(node) in QUANTISED:
        return all(operand.contiguous for operand in node.operands[:2])
    return _first(node) in floats


def _attention(node: Node) -> bool:
    k, v = node.operands[1:3]
    capped, sinks = node.integer(2), node.source(4)
    return k.type == v.type == "f16" and k.ne[0] == v.ne[0] and not capped and not sinks


_CANN_WHEN: dict[str, Callable[[Node], bool]] = {
    **dict.fromkeys(("CUMSUM", "TRI", "FILL", "DIAG", "SOLVE_TRI"), lambda node: _first(node) == "f32"),
    **dict.fromkeys(("CPY", "CONT"), lambda node: {_first(node), node.type} <= FLOATS),
    "MUL_MAT": lambda node: _weights(node, FLOATS),
    "MUL_MAT_ID": lambda node: _weights(node, FLOATS - {"bf16"}),
    "OUT_PROD": lambda node: _first(node) in ("f32", "f16"),
    "GET_ROWS": lambda node: _first(node) in FLOATS | {"q8_0"},
    "SET_ROWS": lambda node: node.type in FLOATS,
    "FLASH_ATTN_EXT": _attention,
    "ROPE": lambda node: node.ne[0] <= _WIDEST_ROPE,
    "SOFT_MAX": lambda node: not node.source(2),  # sinks
    "SCALE": lambda node: not node.real(1),  # a bias
    "PAD": lambda node: not node.integer(8),  # circular
}


def cann_takes(node: Node, backend: Backend) -> bool:
    if node.op in NEW_OPS and node.op.lower() not in backend.rewrites:
        return False
    return _CANN_WHEN[node.op](node) if node.op in _CANN_WHEN else node.op in _CANN_ALWAYS


def library_reads(node: Node) -> bool:
    """Whether the operator library has the node's types and variant, given that it has its op."""
    first, *others = node.operands or [node]
    readable = _PLAIN | QUANTISED if node.op in ("MUL_MAT", "MUL_MAT_ID", "GET_ROWS", "CPY") else _PLAIN
    return first.type in readable and all(other.type in _PLAIN for other in (node, *others)) and is_plain_variant(node)


def is_plain_variant(node: Node) -> bool:
    """Neither attention sinks nor circular padding."""
    return not {"FLASH_ATTN_EXT": node.source(4), "SOFT_MAX": node.source(2), "PAD": node.integer(8)}.get(node.op)
