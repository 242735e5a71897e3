"""MLIR text to a tree of operations. Nothing here knows what an operation means.

Start at `tree`, which is the result, and then `parser`. A new op usually needs only a line in `definitions`.
"""

from tiletick.frontends.mlir.syntax.parser import parse
from tiletick.frontends.mlir.syntax.sections import Section, split
from tiletick.frontends.mlir.syntax.tokens import Document

__all__ = ["Document", "Section", "parse", "split"]
