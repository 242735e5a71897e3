"""MLIR text to a tree of operations. Nothing here knows what an operation means."""

from tiletick.frontends.hivm.syntax.parser import parse
from tiletick.frontends.hivm.syntax.sections import Section, split
from tiletick.frontends.hivm.syntax.tokens import Document

__all__ = ["Document", "Section", "parse", "split"]
