"""MLIR text to a tree of operations. Nothing here knows what an operation means.

Start at `tree`, which is the result, and then `parser`. `grammar` says how a dialect describes its operations, and
`standard` describes those of the standard dialects.
"""

from tiletick.frontends.mlir.syntax.parser import parse
from tiletick.frontends.mlir.syntax.sections import Section, split
from tiletick.frontends.mlir.syntax.tokens import Document

__all__ = ["Document", "Section", "parse", "split"]
