"""The operator library: tiled kernels in our Triton, for every target. docs/library.md lists the ops.

Each op takes a `Device`, then its output. Operands are strided `Tensor`s of any rank and of any mix of types, and the
output of an elementwise or row op may be one of its inputs. An op on an empty tensor launches nothing; one that cannot
run raises `InputError`.

Start at `device` and `tensor`. The ops choose their tiles with `tiling`, and launch the Triton in `kernels`.
"""

from tiletick.frontends.library.attention import flash_attention, solve_triangular, ssm_conv
from tiletick.frontends.library.device import Device
from tiletick.frontends.library.elementwise import BINARY, UNARY, adamw, binary, glu, quantise, unary, where
from tiletick.frontends.library.movement import (
    concat,
    copy,
    diag,
    fill,
    get_rows,
    pad,
    pad_reflect,
    repeat,
    set_rows,
    set_window,
    triangle,
)
from tiletick.frontends.library.products import matmul, matmul_by_expert, outer_product
from tiletick.frontends.library.quantised import staged_matmul
from tiletick.frontends.library.rotary import Rotation, rope, rope_tables
from tiletick.frontends.library.rows import (
    argsort,
    count_equal,
    cross_entropy,
    cumsum,
    l2_norm,
    layer_norm,
    quantise_rows,
    reduce_rows,
    rms_norm,
    softmax,
    sum_all,
)
from tiletick.frontends.library.tensor import Q4_0, Q8_0, Quantised, Tensor, stored_bytes, to_nz

__all__ = [
    "BINARY",
    "Q4_0",
    "Q8_0",
    "UNARY",
    "Device",
    "Quantised",
    "Rotation",
    "Tensor",
    "adamw",
    "argsort",
    "binary",
    "concat",
    "copy",
    "count_equal",
    "cross_entropy",
    "cumsum",
    "diag",
    "fill",
    "flash_attention",
    "get_rows",
    "glu",
    "l2_norm",
    "layer_norm",
    "matmul",
    "matmul_by_expert",
    "outer_product",
    "pad",
    "pad_reflect",
    "quantise",
    "quantise_rows",
    "reduce_rows",
    "repeat",
    "rms_norm",
    "rope",
    "rope_tables",
    "set_rows",
    "set_window",
    "softmax",
    "solve_triangular",
    "ssm_conv",
    "staged_matmul",
    "stored_bytes",
    "sum_all",
    "to_nz",
    "triangle",
    "unary",
    "where",
]
