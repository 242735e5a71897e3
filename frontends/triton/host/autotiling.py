"""Sizes to try for the constexprs that a launch leaves open, as Triton-Ascend's `autotune(configs=[])` asks for.

All are powers of two, and what a program covers is never less than its tiles, so the tiles divide it.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from math import prod
from typing import Any

from tiletick.frontends.triton.host.device import Driver
from tiletick.frontends.triton.jit import KernelFunction

_MOST_LANES_LOG2 = 16
_WHOLE_AXIS = 1 << 31


def tilings(
    kernel: KernelFunction, unset: Sequence[str], grid: Any, named: Mapping[str, Any]
) -> Iterator[dict[str, int]]:
    """Largest first. A size is free to choose only if the grid or a loop follows it; any other stays unset."""

    def programs(sizes: Mapping[str, int]) -> int:
        return int(prod(grid({**named, **sizes}) if callable(grid) else grid))

    ones, tree = dict.fromkeys(unset, 1), kernel.source.tree
    splits = [name for name in unset if programs(ones | {name: _WHOLE_AXIS}) != programs(ones)]
    free = [name for name in unset if name in splits or name in _feeding(tree, "range")]
    tiles = [name for name in free if name in _feeding(tree, "arange")]
    shares = [name for name in splits if name not in tiles]
    longest = max((value for value in named.values() if type(value) is int), default=1)
    cores = Driver().get_aivector_core_num()
    for log2 in range(min(_MOST_LANES_LOG2 // max(len(tiles), 1), (longest - 1).bit_length()), -1, -1):
        sizes = ones | dict.fromkeys(free, 1 << log2)
        for name in cycle(shares):
            if programs(sizes) <= cores or sizes[name] >= longest:
                break
            sizes[name] *= 2
        yield {name: sizes[name] for name in free}


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _feeding(tree: ast.FunctionDef, function: str) -> set[str]:
    """The names that the arguments of calls to a function are computed from."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    calls = [call for call in calls if ast.unparse(call.func).rpartition(".")[2].removeprefix("static_") == function]
    names = set[str]().union(*map(_names, calls))
    assignments = [node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AnnAssign)]
    for node in sorted(assignments, key=lambda node: -node.lineno):
        if node.value and names & _names(node.targets[0] if isinstance(node, ast.Assign) else node.target):
            names |= _names(node.value)
    return names
