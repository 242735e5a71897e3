"""Kernels for the samplers. Their rows differ in length, so that it matters which ones a sample takes."""

import triton
import triton.language as tl


@triton.jit
def one_row(x, out, row, period, WIDTH: tl.constexpr):
    lane = tl.arange(0, WIDTH)
    keep = lane < (row % period + 1) * WIDTH // period
    at = row.to(tl.int64) * WIDTH + lane
    tl.store(out + at, tl.exp(tl.load(x + at, mask=keep, other=0.0)), mask=keep)


@triton.jit
def gridded(x, out, rows, period, WIDTH: tl.constexpr):
    one_row(x, out, tl.program_id(0), period, WIDTH)


@triton.jit
def persistent(x, out, rows, period, WIDTH: tl.constexpr):
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        one_row(x, out, row, period, WIDTH)
