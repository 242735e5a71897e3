"""The library's Triton kernels. Only pointers and trip counts are run-time arguments: each shape gets its own code.

Start at `sweeps`, which most ops go through.
"""

from tiletick.frontends.triton.jit import jit
from tiletick.frontends.triton.language import MODULES

__all__ = ["jit", "libdevice", "tl"]

tl = MODULES["triton.language"]
libdevice = MODULES["triton.language.extra.libdevice"]
