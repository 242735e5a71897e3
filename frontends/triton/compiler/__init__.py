"""From a kernel's syntax tree to a tile program.

Start at `kernels`. `statements` and `expressions` evaluate the tree, and the functions of `language` emit the ops.
"""

from tiletick.frontends.triton.compiler.kernels import compile_kernel

__all__ = ["compile_kernel"]
