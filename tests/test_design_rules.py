"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import importlib
import pkgutil
import re
from functools import cache
from pathlib import Path

import pytest

import tiletick
from tiletick.sim.ir.program import Op

PACKAGE = Path(tiletick.__file__).parent
FOLDERS = [PACKAGE, *(path for path in PACKAGE.iterdir() if path.is_symlink())]
SPELL_PIPES = ("hw/", "frontends/hivm/", "frontends/triton/language/ascend.py", "kit/streams.py", "traces/exports/")
"""The machines, the dialects in which users name pipes, and the exporters to the vendor's formats."""
PIPE = re.compile(r"(PIPE_)?(MTE[123]|FIX)|PIPE_[A-Z]+")


@cache
def sources():
    return {
        path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
        for folder in FOLDERS
        for path in folder.rglob("*.py")
    }


def op_names():
    for package in ("sim", "hw"):
        for module in pkgutil.walk_packages([str(PACKAGE / package)], f"tiletick.{package}."):
            importlib.import_module(module.name)
    kinds = [Op]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {kind.name for kind in kinds if kind.__module__.startswith("tiletick.")} - {""}


def is_attribute(node, *names):
    return isinstance(node, ast.Attribute) and node.attr in names


def strings(node):
    return {each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)}


def compares_names(tree, names):
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare) and any(is_attribute(side, "name") for side in (node.left, *node.comparators)):
            yield from [node] if strings(node) & names else []


def picks_by_position(tree, *parts):
    """A declaration may know its own layout."""
    for node in ast.walk(tree):
        is_part = isinstance(node, ast.Subscript) and is_attribute(node.value, *parts)
        if is_part and ast.unparse(node.value.value) != "self":
            index = node.slice.operand if isinstance(node.slice, ast.UnaryOp) else node.slice
            if isinstance(index, ast.Slice) or (isinstance(index, ast.Constant) and isinstance(index.value, int)):
                yield node


def spells_pipes(tree):
    return (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and PIPE.fullmatch(str(node.value)))


def imports(tree, module):
    return any(isinstance(node, ast.ImportFrom) and (node.module or "").startswith(module) for node in tree.body)


def offences(find, files):
    return [f"{name}:{node.lineno}: {ast.unparse(node)}" for name in files for node in find(sources()[name])]


def users_of_ops():
    """The syntax tree of MLIR and the graphs of ggml have operands of their own, which their readers pick apart."""
    return [
        name
        for name, tree in sources().items()
        if imports(tree, ("tiletick.sim.ir", "tiletick.sim.tile"))
        and not imports(tree, "tiletick.frontends.mlir.syntax")
        and not name.startswith(("sim/ir/", "frontends/ggml/"))
    ]


def test_no_pass_compares_the_names_of_ops():
    names = op_names()
    assert offences(lambda tree: compares_names(tree, names), users_of_ops()) == []


def test_no_pass_picks_operands_by_position():
    assert offences(lambda tree: picks_by_position(tree, "operands"), users_of_ops()) == []


def test_only_the_ir_knows_how_loops_and_branches_are_laid_out():
    see_loops = [name for name in users_of_ops() if imports(sources()[name], "tiletick.sim.ir.control")]
    assert offences(lambda tree: picks_by_position(tree, "arguments"), see_loops) == []
    assert offences(lambda tree: picks_by_position(tree, "regions"), users_of_ops()) == []


def test_pipes_are_named_only_by_machines_dialects_and_exporters():
    assert offences(spells_pipes, [name for name in sources() if not name.startswith(SPELL_PIPES)]) == []


@pytest.mark.parametrize(
    ("find", "text"),
    [
        (lambda tree: compares_names(tree, {"load"}), "op.name in ('load', 'other')"),
        (lambda tree: picks_by_position(tree, "operands"), "op.operands[3:]"),
        (lambda tree: picks_by_position(tree, "regions"), "op.regions[-1]"),
        (spells_pipes, "pipe == 'MTE2'"),
    ],
)
def test_each_search_finds_what_it_looks_for(find, text):
    assert list(find(ast.parse(text)))
