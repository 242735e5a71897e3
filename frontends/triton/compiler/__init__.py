"""From a kernel's syntax tree to a tile program."""

from tiletick.frontends.triton.compiler.kernels import compile_kernel

__all__ = ["compile_kernel"]
