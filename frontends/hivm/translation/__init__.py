"""From the syntax tree to a machine program. Each module gives the meaning of one family of operations.

Start at `kernel`, and then `builder`.
"""

from tiletick.frontends.hivm.translation.kernel import Translation, translate

__all__ = ["Translation", "translate"]
