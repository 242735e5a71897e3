"""Run as a script, in a process of its own: builds random one-op graphs with libggml, and computes them on its CPU.

Prints, for each case, the graph as a dump with its inputs, and libggml's result.
"""

import base64
import ctypes
import json
import os
import sys
import zlib
from ctypes import c_bool, c_float, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import gguf
import numpy as np

from tiletick.frontends.ggml.llama.binding import Llama, TensorPointer
from tiletick.frontends.ggml.llama.recorder import record
from tiletick.frontends.ggml.shapes import GATED, UNARY

Type = gguf.GGMLQuantizationType


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Builder:
    """`g.add(a, b)` calls ggml_add. Integers are passed 64 bits wide, which suits `int` and `size_t` alike."""

    def __init__(self, llama, seed):
        self.llama, self.rng, self.data = llama, np.random.default_rng(seed), {}
        self.context = llama.function("ggml_init", c_void_p, InitParams)(InitParams(32 << 20, None, False))

    def __getattr__(self, name):
        def call(*arguments):
            kinds = [c_float if type(a) is float else c_int64 if isinstance(a, int) else c_void_p for a in arguments]
            return self.llama.function(f"ggml_{name}", TensorPointer, c_void_p, *kinds)(self.context, *arguments)

        return call

    def size(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def shape(self, width=None):
        return width or self.size(1, 150), self.size(1, 20), self.size(1, 3), self.size(1, 2)

    def leaf(self, values, kind=Type.F32):
        tensor = self.new_tensor_4d(int(kind), *(*values.shape[::-1], 1, 1, 1)[:4])
        if values.dtype.kind == "i":
            raw = values.astype(np.int64 if kind == Type.I64 else np.int32).tobytes()
        elif kind == Type.Q6_K:  # gguf cannot make these, and any bits with a modest scale will do
            blocks = self.rng.integers(0, 256, (values.size // 256, 210), np.uint8)
            blocks[:, 208:] = np.float16([1e-3]).view(np.uint8)
            raw = blocks.tobytes()
        else:
            raw = gguf.quantize(values.astype(np.float32), kind).tobytes()
        ctypes.memmove(tensor[0].data, raw, len(raw))
        tensor[0].name = name = f"input{len(self.data)}".encode()
        self.data[name.decode()] = base64.b64encode(zlib.compress(raw, 1)).decode()
        return tensor

    def dense(self, *ne, kind=Type.F32, positive=False):
        values = self.rng.standard_normal(ne[::-1])
        return self.leaf(np.abs(values) + 0.5 if positive else values, kind)

    def rows(self, *ne, kind=Type.F32, positive=False):
        """A window on a larger tensor, whose rows are still unbroken."""
        ne = (*ne, 1, 1, 1)[:4]
        margins = [self.size(0, 3) for _ in ne]
        whole = self.dense(*(size + margin for size, margin in zip(ne, margins)), kind=kind, positive=positive)
        strides = list(whole[0].nb)
        offset = sum(self.size(0, margin) * stride for margin, stride in zip(margins, strides))
        return self.view_4d(whole, *ne, *strides[1:], offset)

    def shuffled(self, *ne, kind=Type.F32, first=0):
        """The axes from `first` on lie in memory in a random order."""
        order = [*range(first), *(first + int(axis) for axis in self.rng.permutation(4 - first))]
        return self.permute(self.rows(*(ne[axis] for axis in order), kind=kind), *order)

    def numbers(self, limit, count, *batch, kind=Type.I32):
        """Distinct within each row."""
        keys = self.rng.random((*batch[::-1], limit))
        return self.leaf(keys.argsort()[..., :count], kind)


def unary(op):
    operand = "dense" if op in ("SQR", "SQRT", "LOG", "SIN", "COS") else "rows"
    return lambda g: getattr(g, op.lower())(getattr(g, operand)(*g.shape(), positive=op in ("SQRT", "LOG")))


def binary(op):
    def build(g):
        part = g.shape()
        whole = [size * g.size(1, 2) for size in part]
        part = [size if g.size(0, 2) else 1 for size in part]
        return getattr(g, op)(g.shuffled(*whole, first=1), g.rows(*part, positive=True))

    return build


def glu(op, form):
    def build(g):
        width, *outer = g.shape()
        if form == "split":
            return getattr(g, f"{op.lower()}_split")(g.dense(width, *outer), g.dense(width, *outer))
        return getattr(g, op.lower() + form)(g.dense(2 * width, *outer))

    return build


def mul_mat(kind, batched):
    def build(g):
        k, rows, tokens = 32 * g.size(1, 6), g.size(1, 90), g.size(1, 70) if batched or g.size(0, 1) else 1
        shared = (g.size(1, 2), g.size(1, 2)) if batched else (1, 1)
        batch = [size * g.size(1, 1 + batched) for size in shared]
        if kind in (Type.F32, Type.F16, Type.BF16):
            k -= g.size(0, 9)
            return g.mul_mat(g.shuffled(k, rows, *shared, kind=kind, first=1), g.shuffled(k, tokens, *batch, first=1))
        k = 256 if kind == Type.Q6_K else k
        return g.mul_mat(g.dense(k, rows, *shared, kind=kind), g.dense(k, tokens, *batch))

    return build


def mul_mat_id(kind):
    def build(g):
        k, used, tokens = 32 * g.size(1, 3), g.size(1, 3), g.size(1, 3)
        x = g.dense(k, used if g.size(0, 1) else 1, tokens)
        return g.mul_mat_id(g.dense(k, g.size(8, 40), 5, kind=kind), x, g.numbers(5, used, tokens))

    return build


def out_prod(g):
    k, matrices = g.size(1, 5), g.size(1, 2)
    return g.out_prod(g.dense(g.size(1, 70), k, matrices), g.dense(g.size(1, 40), k, matrices * g.size(1, 2)))


def mask(g, keys, queries, kind):
    values = g.rng.standard_normal((queries, keys))
    values[:, 1:][g.rng.random((queries, keys - 1)) < 0.3] = -np.inf
    return g.leaf(values, kind)


def attention(width, max_bias=0.0, softcap=0.0):
    def build(g):
        groups, queries, keys = g.size(1, 2), g.size(1, 40), g.size(2, 150)
        q = g.shuffled(width, queries, groups * g.size(1, 3), 1, first=1)
        k, v = (g.shuffled(width, keys, groups, 1, kind=Type.F16, first=1) for _ in range(2))
        return g.flash_attn_ext(q, k, v, mask(g, keys, queries, Type.F16), width**-0.5, max_bias, softcap)

    return build


def softmax(kind, max_bias=0.0):
    def build(g):
        ne = g.shape(g.size(2, 300))
        return g.soft_max_ext(g.dense(*ne), kind is not None and mask(g, *ne[:2], kind), 0.7, max_bias)

    return build


def rope(mode, turned, kind=Type.F32, yarn=False):
    def build(g):
        tokens = g.size(1, 9)
        x = g.rows(64, g.size(1, 5), tokens, 1, kind=kind)
        positions = g.leaf(g.rng.integers(0, 200, tokens * (4 if mode & 8 else 1)), Type.I32)
        factors = g.dense(turned // 2, positive=True) if yarn else None
        scaling = (512, 1e4, 0.5, 0.7, 1.1, 32.0, 1.0) if yarn else (0, 1e4, 1.0, 0.0, 1.0, 32.0, 1.0)
        if mode & 8:
            sections = (c_int32 * 4)(*((16, 16, 0, 0) if mode == 24 else (6, 5, 5, 0)))
            return g.rope_multi(x, positions, factors, turned, sections, mode, *scaling)
        return g.rope_ext(x, positions, factors, turned, mode, *scaling)

    return build


def get_rows(kind):
    def build(g):
        width, batch = 256 if kind == Type.Q6_K else 32 * g.size(1, 4), g.size(1, 3)
        return g.get_rows(g.dense(width, 30, batch, kind=kind), g.numbers(30, g.size(1, 20), batch))

    return build


def set_rows(kind, width=None):
    def build(g):
        ne = g.shape(width)
        rows = g.numbers(40, ne[1], ne[2], 1, kind=Type.I64)
        return g.set_rows(g.dense(ne[0], 40, *ne[2:], kind=kind), g.rows(*ne), rows)

    return build


def window(op):
    def build(g):
        ne = g.shape()
        whole = g.dense(ne[0] + 5, ne[1] + 2, *ne[2:])
        strides = list(whole[0].nb)[1:]
        return getattr(g, op)(whole, g.rows(*ne), *strides, strides[0] + 4 * g.size(0, 5))

    return build


def concat(axis):
    def build(g):
        ne = g.shape()
        return g.concat(g.shuffled(*ne), g.shuffled(*ne[:axis], g.size(1, 4), *ne[axis + 1 :]), axis)

    return build


def copy(kind):
    def build(g):
        ne = g.shape()
        return g.cpy(g.shuffled(*ne), g.dense(ne[1], ne[0] * ne[2], ne[3], kind=kind))

    return build


def solve_tri(g):
    n, batch = g.size(2, 64), g.size(1, 3)
    lower = np.tril(g.rng.standard_normal((batch, n, n)), -1) / n + 2 * np.eye(n)
    return g.solve_tri(g.leaf(lower), g.dense(g.size(1, 64), n, batch), 1, 1, 0)


def ssm_conv(g):
    channels = g.size(1, 200)
    return g.ssm_conv(g.dense(3 + g.size(1, 30), channels, g.size(1, 2)), g.dense(4, channels))


def gated_delta_net(g):
    tokens, sequences = g.size(1, 6), g.size(1, 2)
    q, k = (g.leaf(g.rng.standard_normal((sequences, tokens, 2, 16)) / 4) for _ in range(2))
    gate, beta = (g.leaf(sign * g.rng.random((sequences, tokens, 4, 1))) for sign in (-1, 1))
    return g.gated_delta_net(q, k, g.dense(16, 4, tokens, sequences), gate, beta, g.dense(1024, 1, sequences))


def cross_entropy(g):
    ne = g.shape(g.size(2, 150))
    labels = g.rng.random(ne[::-1])
    return g.cross_entropy_loss(g.dense(*ne), g.leaf(labels / labels.sum(-1, keepdims=True)))


def count_equal(g):
    shape = g.size(1, 30), g.size(20, 200)
    return g.count_equal(*(g.leaf(g.rng.integers(0, 3, shape), Type.I32) for _ in range(2)))


FLOATS = Type.F32, Type.F16, Type.BF16
BLOCKS = Type.Q8_0, Type.Q4_0, Type.Q6_K
CASES = {
    **{op: unary(op) for op in sorted(UNARY)},
    **{op.upper(): binary(op) for op in ("add", "sub", "mul", "div")},
    **{f"{op} {form.strip('_')}": glu(op, form) for op in GATED for form in ("split", "", "_swapped")},
    **{f"MUL_MAT {kind.name}": mul_mat(kind, False) for kind in FLOATS + BLOCKS},
    **{f"MUL_MAT {kind.name} batched": mul_mat(kind, True) for kind in FLOATS + BLOCKS[:2]},
    **{f"MUL_MAT_ID {kind.name}": mul_mat_id(kind) for kind in FLOATS + BLOCKS[:2]},
    **{f"GET_ROWS {kind.name}": get_rows(kind) for kind in FLOATS + BLOCKS},
    **{f"SET_ROWS {kind.name}": set_rows(kind) for kind in FLOATS},
    **{f"CPY {kind.name}": copy(kind) for kind in FLOATS},
    **{f"ROPE mode {mode}": rope(mode, 32 if mode & 8 else 64) for mode in (0, 2, 8, 24, 40)},
    **{f"ROPE mode {mode} partial yarn": rope(mode, 24, yarn=True) for mode in (0, 2)},
    **{f"CONCAT axis {axis}": concat(axis) for axis in range(4)},
    **{f"TRI kind {kind}": lambda g, kind=kind: g.tri(g.dense(n := g.size(2, 70), n, 2), kind) for kind in range(4)},
    **{op.upper(): window(op) for op in ("set", "set_inplace", "acc")},
    **{op.upper(): lambda g, op=op: getattr(g, op)(g.rows(*g.shape()), 1e-5) for op in ("norm", "rms_norm", "l2_norm")},
    **{op.upper(): lambda g, op=op: getattr(g, op)(g.rows(*g.shape())) for op in ("sum", "sum_rows", "mean", "cumsum")},
    "SET_ROWS one column": set_rows(Type.F16, 1),
    "GET_ROWS one column": lambda g: g.get_rows(g.dense(1, 30, 3), g.numbers(30, g.size(2, 20), 3)),
    "ROPE F16": rope(2, 64, Type.F16),
    "FLASH_ATTN_EXT": attention(64),
    "FLASH_ATTN_EXT padded head": attention(40),
    "FLASH_ATTN_EXT alibi": attention(32, max_bias=8.0),
    "FLASH_ATTN_EXT softcap": attention(32, softcap=2.0),
    "SOFT_MAX": softmax(None),
    "SOFT_MAX masked": softmax(Type.F32),
    "SOFT_MAX alibi": softmax(Type.F16, 8.0),
    "ADD1": lambda g: g.add1(g.dense(*g.shape()), g.dense(1)),
    "SCALE": lambda g: g.scale(g.dense(*g.shape()), 1.7),
    "SCALE bias": lambda g: g.scale_bias(g.dense(*g.shape()), 1.7, 0.3),
    "CLAMP": lambda g: g.clamp(g.dense(*g.shape()), -0.5, 0.8),
    "LEAKY_RELU": lambda g: g.leaky_relu(g.dense(*g.shape()), 0.1, 0),
    "CONT": lambda g: g.cont(g.shuffled(*g.shape())),
    "DUP": lambda g: g.dup(g.shuffled(*g.shape())),
    "REPEAT": lambda g: g.repeat_4d(g.rows(*(ne := g.shape())), *(size * g.size(1, 2) for size in ne)),
    "PAD": lambda g: g.pad_ext(g.shuffled(*g.shape()), *(g.size(0, 3) for _ in range(8))),
    "PAD_REFLECT_1D": lambda g: g.pad_reflect_1d(g.dense(*g.shape(g.size(8, 90))), g.size(0, 7), g.size(0, 7)),
    "FILL": lambda g: g.fill(g.dense(*g.shape()), 1.5),
    "DIAG": lambda g: g.diag(g.dense(g.size(1, 70), 1, 2, 2)),
    "ARGMAX": lambda g: g.argmax(g.dense(*g.shape()[:2])),
    "ARGSORT": lambda g: g.argsort(g.dense(*g.shape()), g.size(0, 1)),
    "ARGSORT top k": lambda g: g.cont(g.argsort_top_k(g.dense(*g.shape(g.size(8, 128))), 4)),
    "OUT_PROD": out_prod,
    "SOLVE_TRI": solve_tri,
    "SSM_CONV": ssm_conv,
    "GATED_DELTA_NET": gated_delta_net,
    "CROSS_ENTROPY_LOSS": cross_entropy,
    "COUNT_EQUAL": count_equal,
}


def compute(llama, name, seed):
    g = Builder(llama, [seed, zlib.crc32(name.encode())])
    out, graph = CASES[name](g), g.new_graph()
    out[0].name = b"out"
    llama.function("ggml_build_forward_expand", None, c_void_p, TensorPointer)(graph, out)
    address = ctypes.cast(graph, c_void_p)
    rows = [{"format": "ggml-graph-1"}]
    rows += [row | {"dev": "NPU"} for row in record(llama, address)]
    for row in rows:
        if row.get("op") == "NONE":
            row["data"] = g.data[row["name"]]
    assert not llama.function("ggml_graph_compute_with_ctx", c_int32, c_void_p, c_void_p, c_int32)(g.context, graph, 1)
    node = llama.node(out[0])
    raw = np.frombuffer(ctypes.string_at(out[0].data, node.nbytes), np.uint8)
    integers = {"i32": np.int32, "i64": np.int64}.get(node.type)
    values = raw.view(integers) if integers else gguf.dequantize(raw, Type[node.type.upper()])
    llama.function("ggml_free", None, c_void_p)(g.context)
    return {"dump": "\n".join(map(json.dumps, rows)), "values": values.ravel().tolist()}


if __name__ == "__main__":
    os.environ["GGML_NO_BACKTRACE"] = "1"
    library = Llama(Path(sys.argv[1]))
    library.function("ggml_cpu_init", None)()
    results = {}
    for case in CASES:
        print(case, file=sys.stderr, flush=True)  # so that a failed assertion names its case
        results[case] = [compute(library, case, int(seed)) for seed in sys.argv[2:]]
    print(json.dumps(results))
