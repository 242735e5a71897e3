"""MLIR text to a tree of operations. Nothing here knows what an operation means.

Start at `tree`, which is the result, and then `parser`. A new op usually needs only a line in `definitions`.
"""

from tiletick.frontends.hivm.syntax.parser import parse
from tiletick.frontends.hivm.syntax.sections import Section, split
from tiletick.frontends.hivm.syntax.tokens import Document

__all__ = ["Document", "Section", "parse", "split"]
