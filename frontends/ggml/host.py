"""Nodes that fall to the CPU. The host is not simulated: its time is a roofline of the stated speeds."""

import numpy as np

from tiletick.frontends.ggml.backend import Backend
from tiletick.frontends.ggml.graph import Node
from tiletick.frontends.ggml.ops import OPS
from tiletick.frontends.ggml.support import is_plain_variant
from tiletick.frontends.library import Device, Tensor
from tiletick.sim.dtypes import DTYPES, F32
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import View, layout


def host_time_us(node: Node, backend: Backend) -> float:
    moving, computing = _bytes(node) / backend.host_gb_per_s, _operations(node) / backend.host_gflops
    return backend.host_node_us + max(moving, computing) / 1e3


def transfer_time_us(node: Node, backend: Backend) -> float:
    return backend.transfer_us + node.nbytes / backend.link_gb_per_s / 1e3


def _bytes(node: Node) -> float:
    sizes: list[float] = [operand.dense_bytes for operand in node.operands]
    if node.op == "GET_ROWS":
        sizes[0] *= node.size / max(node.operands[0].size, 1)
    elif node.op == "MUL_MAT_ID":
        sizes[0] *= min(node.operands[2].size / max(node.operands[0].ne[2], 1), 1)
    elif node.op == "SET_ROWS":
        return 2 * sizes[0]
    elif node.op in ("SET", "ACC") and node.base:
        return 2 * sizes[1]
    return node.dense_bytes + sum(sizes)


def _operations(node: Node) -> int:
    first = node.source(0) or node
    match node.op:
        case "MUL_MAT" | "MUL_MAT_ID":
            return 2 * node.size * first.ne[0]
        case "OUT_PROD":
            return 2 * node.size * first.ne[1]
        case "SOLVE_TRI":
            return node.size * first.ne[0]
        case "FLASH_ATTN_EXT":
            return 2 * (first.size + node.size) * node.operands[1].ne[1]
        case "GATED_DELTA_NET":
            return 7 * node.operands[2].size * first.ne[0]
    return node.size


def compute_on_host(device: Device, node: Node, out: Tensor, *sources: Tensor | None) -> None:
    """Call it within `device.interpreting()`."""
    if node.op == "GATED_DELTA_NET":
        _gated_delta_net(out, *(source for source in sources if source))
    elif node.op in OPS and node.type in DTYPES and is_plain_variant(node):
        OPS[node.op](device, node, out, *sources)
    else:
        raise InputError(f"the values of this {node.op} are not modelled; without --weights the graph can be timed")


def _gated_delta_net(out: Tensor, *sources: Tensor) -> None:
    """The output is each token's result, and then the new state, in which rows are values and columns are keys."""
    q, k, v, gate, beta, state = (source.numpy() for source in sources[:6])
    sequences, tokens, heads, width = v.shape
    q, k = (np.tile(x.repeat(sequences // len(x), axis=0), (heads // x.shape[2], 1)) for x in (q, k))
    state = state.reshape(sequences, heads, width, width)
    results = np.empty_like(v)
    for token in range(tokens):
        state = state * np.exp(gate[:, token, :, None, :])
        correction = (v[:, token] - (state @ k[:, token, :, :, None])[..., 0]) * beta[:, token]
        state = state + correction[..., None] * k[:, token, :, None, :]
        results[:, token] = (state @ q[:, token, :, :, None])[..., 0] / np.sqrt(width)
    view = View(out.buffer.allocation, out.offset, 0, layout(F32, (out.size,)))
    out.buffer.memory.write(view, np.concatenate([results.ravel(), state.ravel()]))
