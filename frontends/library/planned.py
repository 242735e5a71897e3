"""The signatures of the ops whose kernels are not written yet."""

from collections.abc import Sequence
from typing import NamedTuple

from tiletick.frontends.library.device import Device
from tiletick.frontends.library.tensor import Tensor


def matmul(
    device: Device,
    out: Tensor,
    x: Tensor,
    weights: Tensor,
    *,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    row_scale: Tensor | None = None,
    hf32: bool = False,
) -> None:
    """out[..., m, n] = x[..., m, k] times weights[..., n, k], transposed. Pass `.transpose()` of a [k, n] matrix.

    Weights may be NZ, Q8_0 or Q4_0. A batch axis of an operand that divides that of `out` is shared by neighbours,
    as in grouped-query attention. An `x` of another float type than the weights is rounded to theirs (f16 if they are
    quantised) in a launch of its own. The product is multiplied by scale[n] and row_scale[m], then bias[n] is added.
    """
    raise NotImplementedError


def matmul_by_expert(device: Device, out: Tensor, x: Tensor, weights: Tensor, experts: Tensor) -> None:
    """out[t, s, n] = x[t, s or 0, k] times weights[experts[t, s], n, k]."""
    raise NotImplementedError


def outer_product(device: Device, out: Tensor, a: Tensor, b: Tensor) -> None:
    """out[..., m, n] = the sum over k of b[..., k, m] a[..., k, n]: ggml's OUT_PROD(a, b)."""
    raise NotImplementedError


def flash_attention(
    device: Device,
    out: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float,
    max_bias: float = 0.0,
    softcap: float = 0.0,
    causal: bool = False,
) -> None:
    """q[b, h, s, d], k[b, g, t, d], v[b, g, t, e], an additive mask[b or 1, h or 1, s or more, t]; out[b, h, s, e].

    `max_bias` scales the mask by each head's ALiBi slope. `causal` masks and skips keys after a query's own.
    """
    raise NotImplementedError


def unary(device: Device, name: str, out: Tensor, x: Tensor, *parameters: float) -> None:
    """abs sgn neg step tanh elu relu sigmoid gelu gelu_erf gelu_quick silu hardswish hardsigmoid exp expm1 softplus
    sqr sqrt rsqrt reciprocal log sin cos floor ceil round trunc not; scale(factor, bias) clamp(low, high) leaky_relu(slope)."""
    raise NotImplementedError


def binary(device: Device, name: str, out: Tensor, a: Tensor, b: Tensor) -> None:
    """add sub mul div max min eq ne lt le gt ge and or. An operand whose axis divides that of `out` repeats along it."""
    raise NotImplementedError


def glu(device: Device, name: str, out: Tensor, gate: Tensor, up: Tensor) -> None:
    """out = unary `name` of gate, times up. For a packed input, pass its halves (`narrow`)."""
    raise NotImplementedError


def copy(device: Device, out: Tensor, x: Tensor) -> None:
    """In row-major order, converting the type. The shapes may differ if the sizes agree. `x` may be quantised."""
    raise NotImplementedError


def fill(device: Device, out: Tensor, value: float) -> None:
    raise NotImplementedError


def repeat(device: Device, out: Tensor, x: Tensor) -> None:
    """As numpy's `tile`."""
    raise NotImplementedError


def concat(device: Device, out: Tensor, parts: Sequence[Tensor], axis: int) -> None:
    raise NotImplementedError


def pad(device: Device, out: Tensor, x: Tensor, before: Sequence[int] = ()) -> None:
    """`x` starts at `before` (one for each axis; default 0), and the rest of `out` is zeros."""
    raise NotImplementedError


def pad_reflect(device: Device, out: Tensor, x: Tensor, before: int) -> None:
    """Along the last axis."""
    raise NotImplementedError


def set_window(device: Device, out: Tensor, x: Tensor, window: Tensor, part: Tensor) -> None:
    """ggml's SET: out = x (no launch if they are the same tensor), then `window`, a view of `out`, = part."""
    raise NotImplementedError


def triangle(device: Device, out: Tensor, x: Tensor, *, upper: bool, diagonal: bool) -> None:
    """Keeps one triangle of each matrix, with or without the diagonal, and zeroes the rest."""
    raise NotImplementedError


def diag(device: Device, out: Tensor, x: Tensor) -> None:
    """out[..., n, n] has x[..., 1, n] on its diagonal."""
    raise NotImplementedError


def get_rows(device: Device, out: Tensor, table: Tensor, rows: Tensor) -> None:
    """out[..., i, :] = table[..., rows[..., i], :]. The table may be quantised."""
    raise NotImplementedError


def set_rows(device: Device, table: Tensor, x: Tensor, rows: Tensor) -> None:
    """table[..., rows[..., i], :] = x[..., i, :]. Batch axes of `rows` repeat."""
    raise NotImplementedError


def rms_norm(
    device: Device,
    out: Tensor,
    x: Tensor,
    eps: float,
    gamma: Tensor | None = None,
    *,
    residual: Tensor | None = None,
    total: Tensor | None = None,
) -> None:
    """Along the last axis, as are all row ops. With `residual`, x + residual is normalised, and stored in `total`."""
    raise NotImplementedError


def layer_norm(
    device: Device, out: Tensor, x: Tensor, eps: float, gamma: Tensor | None = None, beta: Tensor | None = None
) -> None:
    raise NotImplementedError


def l2_norm(device: Device, out: Tensor, x: Tensor, eps: float) -> None:
    """x / max(|x|, eps)."""
    raise NotImplementedError


def softmax(
    device: Device,
    out: Tensor,
    x: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float = 1.0,
    max_bias: float = 0.0,
    log: bool = False,
) -> None:
    """Of x * scale + mask * the ALiBi slope of the head, which is axis -3. The mask repeats, and may have more rows."""
    raise NotImplementedError


def reduce_rows(device: Device, name: str, out: Tensor, x: Tensor) -> None:
    """sum, mean, max, min, norm or argmax of each row, into out[..., 1]."""
    raise NotImplementedError


def sum_all(device: Device, out: Tensor, x: Tensor) -> None:
    raise NotImplementedError


def cumsum(device: Device, out: Tensor, x: Tensor) -> None:
    raise NotImplementedError


def argsort(device: Device, out: Tensor, x: Tensor, *, descending: bool = False) -> None:
    """If the rows of `out` are shorter, they get the first of the order (top-k)."""
    raise NotImplementedError


def cross_entropy(device: Device, out: Tensor, logits: Tensor, labels: Tensor) -> None:
    """The mean over rows of -sum(labels * log_softmax(logits)), into one element."""
    raise NotImplementedError


def count_equal(device: Device, out: Tensor, a: Tensor, b: Tensor) -> None:
    raise NotImplementedError


class Rotation(NamedTuple):
    """ggml's rope parameters."""

    dimensions: int
    mode: str = "normal"
    """normal, neox, mrope, imrope or vision."""
    base: float = 10000.0
    frequency_scale: float = 1.0
    extrapolation: float = 0.0
    attention_factor: float = 1.0
    beta_fast: float = 32.0
    beta_slow: float = 1.0
    original_context: int = 0
    sections: Sequence[int] = ()


def rope_tables(
    device: Device, positions: Tensor, rotation: Rotation, factors: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The cosines and sines for `rope`, in one launch. positions[tokens], or [4 * tokens] in the modes with sections."""
    raise NotImplementedError


def rope(device: Device, out: Tensor, x: Tensor, cos: Tensor, sin: Tensor, rotation: Rotation) -> None:
    """x[batch, tokens, heads, head size]. What lies past the rotated dimensions is copied."""
    raise NotImplementedError


def ssm_conv(device: Device, out: Tensor, x: Tensor, weights: Tensor) -> None:
    """out[sequence, t, c] = the sum over j of x[sequence, c, t + j] weights[c, j]."""
    raise NotImplementedError


def solve_triangular(device: Device, out: Tensor, a: Tensor, b: Tensor) -> None:
    """a[..., n, n] times out[..., n, k] = b. Only the lower triangle of `a` is used."""
    raise NotImplementedError
