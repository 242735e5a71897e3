"""Our own `triton.language`, with TLE and Triton-Ascend's extensions. `MODULES` holds each by its dotted name.

Start at `namespaces`, which leads to the module of each function, and then `values` and `types`.
"""

from tiletick.frontends.triton.language.namespaces import MODULES

__all__ = ["MODULES"]
