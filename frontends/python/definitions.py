"""Runs only the statements of a file that a kernel depends on, so that its main part need not work."""

import __future__

import ast
from collections.abc import Iterable, Iterator
from typing import Any

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def kernel_names(tree: ast.Module) -> list[str]:
    """The jit functions at the top level that no other one calls."""
    functions = [
        node
        for statement in tree.body
        for node in _own_scope(statement)
        if isinstance(node, ast.FunctionDef) and any("jit" in ast.unparse(each) for each in node.decorator_list)
    ]
    called = {name for function in functions for name in _used(function) - {function.name}}
    return list(dict.fromkeys(function.name for function in functions if function.name not in called))


def define(tree: ast.Module, path: str, wanted: Iterable[str], namespace: dict[str, Any]) -> None:
    statements = [part for statement in tree.body if not _is_main_part(statement) for part in _split(statement)]
    bound = [_bound(statement) for statement in statements]
    needed, chosen = {*wanted, "*"}, set[int]()
    while more := {number for number, names in enumerate(bound) if names & needed} - chosen:
        chosen |= more
        needed.update(*(_used(statements[number]) for number in more))
    lazy = any(isinstance(each, ast.ImportFrom) and each.module == "__future__" for each in statements)
    flags = __future__.annotations.compiler_flag if lazy else 0
    module = ast.Module([statements[number] for number in sorted(chosen)], [])
    exec(compile(module, path, "exec", flags, dont_inherit=True), namespace)


def _is_main_part(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _split(statement: ast.stmt) -> Iterator[ast.stmt]:
    """`import torch, triton` is two imports, of which a kernel needs one."""
    if isinstance(statement, ast.Import):
        yield from (ast.copy_location(ast.Import([alias]), statement) for alias in statement.names)
    else:
        yield statement


def _own_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, (*_DEFINITIONS, ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from _own_scope(child)


def _bound(statement: ast.stmt) -> set[str]:
    """The global names that it defines or changes. Adding to `sys.path` counts as defining everything."""
    names = set()
    for node in _own_scope(statement):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr="append" | "extend" | "insert"))):
                names.add("*" if ast.unparse(owner) == "sys.path" else ast.unparse(owner))
    return names


def _used(node: ast.AST) -> set[str]:
    """The names that it reads from outside itself."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        body = node.body if isinstance(node.body, list) else [ast.Expr(node.body)]
        local = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        local.update(each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store)
        outside = [node.args, *getattr(node, "decorator_list", ()), getattr(node, "returns", None) or ast.Pass()]
        return (set[str]().union(*map(_used, body)) - local).union(*map(_used, outside))
    names = set[str]().union(*map(_used, ast.iter_child_nodes(node)))
    for generator in getattr(node, "generators", ()):
        names -= {each.id for each in ast.walk(generator.target) if isinstance(each, ast.Name)}
    return names
