"""The `torch_npu` operators that scripts most often check their kernels against, in plain torch and in float32."""

from collections.abc import Callable
from math import inf
from typing import Any

from tiletick.sim.io.source import InputError

Tensor = Any
_NO_WINDOW = (1 << 31) - 1
_CAUSAL_FROM_TOP, _CAUSAL_FROM_BOTTOM = 2, 3


def npu_rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    scale = (x.float().square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True) + epsilon).rsqrt()
    return (x.float() * scale * gamma.float()).to(x.dtype), scale


def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor, Tensor]:
    return (*npu_rms_norm(x1 + x2, gamma, epsilon), x1 + x2)


def npu_swiglu(x: Tensor, dim: int = -1) -> Tensor:
    gate, up = x.float().chunk(2, dim)
    return (gate * gate.sigmoid() * up).to(x.dtype)


def npu_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    *,
    atten_mask: Tensor = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = _NO_WINDOW,
    next_tockens: int = _NO_WINDOW,
    sparse_mode: int = 0,
    **others: Any,
) -> tuple[Tensor]:
    """Gives the output alone, without the softmax's statistics. The window only repeats what the mask says."""
    given = [name for name, setting in others.items() if setting is not None]
    if given or keep_prob != 1 or input_layout not in ("BNSD", "BSND") or sparse_mode > _CAUSAL_FROM_BOTTOM:
        raise InputError(
            "`torch_npu.npu_fusion_attention` is supported only in the layouts BNSD and BSND, with `scale`, "
            "`atten_mask` and a `sparse_mode` up to 3; compute the reference with torch's own operators"
        )
    axis = input_layout.index("N")
    q, k, v = (x.transpose(1, axis) for x in (query, key, value))
    k, v = (x.repeat_interleave(head_num // x.shape[1], 1) for x in (k, v))
    rows, columns = q.shape[2], k.shape[2]
    if atten_mask is not None and sparse_mode >= _CAUSAL_FROM_TOP:
        atten_mask = q.new_ones(rows, columns).triu(1 if sparse_mode == _CAUSAL_FROM_TOP else 1 + columns - rows)
    result = q.new_empty(*q.shape[:3], v.shape[3])
    for batch, head in ((batch, head) for batch in range(len(q)) for head in range(head_num)):
        scores = q[batch, head].float() @ k[batch, head].float().T * scale
        if atten_mask is not None:
            scores = scores.masked_fill(atten_mask.expand(*q.shape[:3], columns)[batch, head].bool(), -inf)
        result[batch, head] = scores.softmax(-1) @ v[batch, head].float()
    return (result.transpose(1, axis),)


OPERATORS: dict[str, Callable[..., Any]] = {
    name: function for name, function in globals().items() if name.startswith("npu_")
}
