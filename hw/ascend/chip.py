"""The names by which the code knows the parts of an Ascend. The target file says what each of them is like."""

CUBE, VECTOR = "cube", "vector"

ALL = "ALL"
"""In place of a pipe's name: every pipe of the core."""

FLAG = "flag"
"""One bit between two pipes of a core."""
UNIT_FLAG = "unit flag"
"""The handshake between M and FIX on L0C. Its sets need not all be waited for."""
COUNTER = "cross-core flag"
LOCK = "block lock"
"""Blocks pass it in index order."""
UNORDERED_LOCK = "unordered lock"
