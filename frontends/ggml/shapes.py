"""What each op demands of its operands, so that a damaged dump is refused at its line and not deep in a kernel."""

from collections.abc import Callable

from tiletick.frontends.ggml.graph import Node
from tiletick.sim.io.source import InputError

UNARY = frozenset(
    """ABS SGN NEG STEP TANH ELU RELU SIGMOID GELU GELU_ERF GELU_QUICK SILU HARDSWISH HARDSIGMOID EXP EXPM1 SOFTPLUS
    FLOOR CEIL ROUND TRUNC SQR SQRT LOG SIN COS""".split()  # noqa: SIM905
)
BINARY = frozenset({"ADD", "ADD1", "SUB", "MUL", "DIV"})
GATED = {"REGLU": "relu", "GEGLU": "gelu", "SWIGLU": "silu", "GEGLU_ERF": "gelu_erf", "GEGLU_QUICK": "gelu_quick"}
_SAME_SHAPE = {"SCALE", "CLAMP", "LEAKY_RELU", "NORM", "RMS_NORM", "L2_NORM", "CUMSUM", "TRI", "FILL", "ARGSORT"}


def _repeats(part: Node, whole: Node, first_axis: int = 0) -> bool:
    return all(size and total % size == 0 for size, total in zip(part.ne[first_axis:], whole.ne[first_axis:]))


def _masks(mask: Node | None, keys: int, queries: Node) -> bool:
    return not mask or (mask.ne[0] == keys and mask.ne[1] >= queries.ne[1] and _repeats(mask, queries, 2))


def _gated(out: Node, gate: Node) -> bool:
    if up := out.source(1):
        return gate.ne == up.ne == out.ne
    return gate.ne == (2 * out.ne[0], *out.ne[1:])


def _attention(out: Node, q: Node, k: Node, v: Node) -> bool:
    heads = q.ne[0] == k.ne[0] and k.ne[1:] == v.ne[1:] and _repeats(k, q, 2)
    return heads and out.ne == (v.ne[0], q.ne[2], q.ne[1], q.ne[3]) and _masks(out.source(3), k.ne[1], q)


def _concatenated(out: Node, a: Node, b: Node) -> bool:
    axis = out.integer(0)
    return 0 <= axis < 4 and all(
        x + y == size if each == axis else x == y == size for each, (x, y, size) in enumerate(zip(a.ne, b.ne, out.ne))
    )


def _padded(out: Node, x: Node) -> bool:
    sizes = (size + out.integer(2 * axis) + out.integer(2 * axis + 1) for axis, size in enumerate(x.ne))
    return min(out.params, default=0) >= 0 and out.ne == tuple(sizes)


def _window(out: Node, x: Node, part: Node) -> bool:
    last = sum((count - 1) * out.integer(axis) for axis, count in enumerate(part.ne[1:])) + out.integer(3)
    return out.ne == x.ne and min(out.params, default=0) >= 0 and last + part.ne[0] * out.nb[0] <= out.nbytes


def _rotated(out: Node, x: Node, positions: Node) -> bool:
    width = out.integer(1)
    factors = out.source(2)
    if positions.size != positions.ne[0] or (factors and factors.ne[0] < width // 2):
        return False
    each = 4 if out.integer(2) & 8 else 1
    return out.ne == x.ne and 0 < width <= x.ne[0] and width % 2 == 0 and positions.size == each * x.ne[2]


def _delta_net(out: Node, q: Node, k: Node, v: Node, gate: Node, beta: Node, state: Node) -> bool:
    width, heads, tokens, sequences = v.ne
    inputs = q.ne[0] == k.ne[0] == width and q.ne[2] == k.ne[2] == tokens and _repeats(q, v) and _repeats(k, v)
    gates = gate.ne[0] in (1, width) and gate.ne[1:] == beta.ne[1:] == v.ne[1:] and beta.ne[0] == 1
    return inputs and gates and state.size == width * width * heads * sequences and out.size == v.size + state.size


_RULES: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(UNARY | _SAME_SHAPE, lambda out, x: out.ne == x.ne),
    **dict.fromkeys(BINARY, lambda out, a, b: out.ne == a.ne and _repeats(b, a)),
    **dict.fromkeys(GATED, _gated),
    **dict.fromkeys(("CPY", "CONT", "DUP"), lambda out, x: out.size == x.size),
    **dict.fromkeys(("SUM_ROWS", "MEAN"), lambda out, x: out.ne == (1, *x.ne[1:])),
    **dict.fromkeys(("CROSS_ENTROPY_LOSS", "COUNT_EQUAL"), lambda out, a, b: a.ne == b.ne and out.size == 1),
    **dict.fromkeys(("SET", "ACC"), _window),
    "SUM": lambda out, x: out.size == 1,
    "ARGMAX": lambda out, x: out.size * x.ne[0] == x.size,
    "TOP_K": lambda out, x: out.ne[0] <= x.ne[0] and out.ne[1:] == x.ne[1:],
    "MUL_MAT": lambda out, w, x: w.ne[0] == x.ne[0] and out.ne == (w.ne[1], *x.ne[1:]) and _repeats(w, x, 2),
    "MUL_MAT_ID": lambda out, w, x, ids: (
        w.ne[0] == x.ne[0] and out.ne == (w.ne[1], *ids.ne[:2], 1) and x.ne[1:3] in (ids.ne[:2], (1, ids.ne[1]))
    ),
    "OUT_PROD": lambda out, a, b: a.ne[1] == b.ne[1] and out.ne == (a.ne[0], b.ne[0], *b.ne[2:]) and _repeats(a, b, 2),
    "FLASH_ATTN_EXT": _attention,
    "SOFT_MAX": lambda out, x: out.ne == x.ne and _masks(out.source(1), x.ne[0], x),
    "ROPE": _rotated,
    "GET_ROWS": lambda out, table, rows: out.ne == (table.ne[0], *rows.ne[:3]) and table.ne[2:] == rows.ne[1:3],
    "SET_ROWS": lambda out, x, rows: (x.ne[0], *x.ne[2:]) == (out.ne[0], *out.ne[2:]) and x.ne[1] == rows.ne[0],
    "REPEAT": lambda out, x: _repeats(x, out),
    "CONCAT": _concatenated,
    "PAD": _padded,
    "PAD_REFLECT_1D": _padded,
    "DIAG": lambda out, x: x.ne[1] == 1 and out.ne == (x.ne[0], x.ne[0], *x.ne[2:]),
    "SOLVE_TRI": lambda out, a, b: out.ne == b.ne and a.ne[0] == a.ne[1] and a.ne[1:] == b.ne[1:],
    "SSM_CONV": lambda out, x, w: out.ne == (x.ne[1], x.ne[0] - w.ne[0] + 1, x.ne[2], 1) and w.ne[1] == x.ne[1],
    "GATED_DELTA_NET": _delta_net,
}


_OPTIONAL_SOURCES = {**dict.fromkeys((*GATED, "CPY", "ROPE", "SET_ROWS"), 1), "SOFT_MAX": 2, "FLASH_ATTN_EXT": 2}


def check_shapes(node: Node) -> None:
    if not node.works or not (rule := _RULES.get(node.op)):
        return
    needed = rule.__code__.co_argcount - 1
    operands = [node.source(slot) for slot in range(needed)]
    if not all(operands) or len(node.sources) > needed + _OPTIONAL_SOURCES.get(node.op, 0):
        raise InputError(f"{node.op} needs {needed} source{'s' * (needed > 1)}")
    if not rule(node, *operands):
        raise InputError(f"{node.op} cannot make {node} from {' and '.join(map(repr, node.operands))}")
