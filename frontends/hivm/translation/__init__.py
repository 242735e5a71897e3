"""From the syntax tree to a machine program: what HIVM adds to `mlir.translation`.

Start at `kernel`, and then `translator`.
"""

from tiletick.frontends.hivm.translation.kernel import Translation, translate

__all__ = ["Translation", "translate"]
