"""Evaluating expressions. A compile-time value is a plain Python object, and anything else is a `tensor`."""

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from types import ModuleType
from typing import Any

from tiletick.frontends.python.source import MISSING, Source
from tiletick.frontends.triton.language import arithmetic, directives, elementary
from tiletick.frontends.triton.language.context import compilation
from tiletick.frontends.triton.language.errors import unsupported
from tiletick.frontends.triton.language.merging import Mismatch, common_form, joined
from tiletick.frontends.triton.language.types import bare, constexpr
from tiletick.frontends.triton.language.values import Compound, is_number, static, tensor, to_tensor
from tiletick.sim.ir.control import IfOp
from tiletick.sim.ir.program import Block
from tiletick.sim.tile.builder import Builder, Expr

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.In: lambda a, b: a in b,
    ast.NotIn: lambda a, b: a not in b,
    ast.Not: lambda a: arithmetic.not_(a) if isinstance(a, tensor) else not a,
}

# What Python's own functions mean when they are given a tensor.
_ON_TENSORS: dict[Any, Callable[..., Any]] = {
    min: lambda *values, **named: reduce(lambda a, b: arithmetic.minimum(a, b, **named), values),
    max: lambda *values, **named: reduce(lambda a, b: arithmetic.maximum(a, b, **named), values),
    abs: elementary.abs_,
}


def operate(op: ast.AST, *operands: Any) -> Any:
    if rules := compilation().type_rules:
        rules.check_operator(type(op), operands)
    return _OPERATORS[type(op)](*operands)


class Expressions:
    """One call of a jit function."""

    def __init__(self, builder: Builder, source: Source, outer: Callable[[Source, str], Any]) -> None:
        self.builder, self.source, self.outer = builder, source, outer
        self.variables: dict[str, Any] = {}

    def visit(self, node: ast.expr | ast.stmt) -> Any:
        """After an error the builder's site is left at the node that failed."""
        before, self.builder.site = self.builder.site, self.source.site(node)
        method = getattr(self, f"_{type(node).__name__}", None)
        if method is None:
            raise unsupported(f"`{ast.unparse(node).splitlines()[0]}` ({type(node).__name__}) in a kernel")
        result = method(node)
        self.builder.site = before
        return result

    def decide(self, test: ast.expr) -> bool | Expr:
        """A condition: a bool if it is known now."""
        value = self.visit(test)
        if not isinstance(value, tensor):
            return bool(value)
        if value.numel != 1:
            raise ValueError("Boolean value of Tensor with more than one value is ambiguous")
        truth = self.builder.reshape(arithmetic.truth(value), ())
        return truth if truth.constant is None else bool(truth.constant)

    def bind(self, target: ast.expr, value: Any) -> None:
        """Assigns as Python does, with no conversion."""
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
        else:
            for part, item in self.unpacked(target, value):
                self.bind(part, item)

    def unpacked(self, target: ast.expr, value: Any) -> Iterator[tuple[ast.expr, Any]]:
        if not isinstance(target, ast.Tuple | ast.List):
            raise unsupported(f"assigning to `{ast.unparse(target)}`")
        items, parts = list(value), list(target.elts)
        for position, part in enumerate(parts):
            if isinstance(part, ast.Starred):
                end = len(items) - (len(parts) - position - 1)
                items[position:end], parts[position] = [tuple(items[position:end])], part.value
        if len(items) != len(parts):
            raise ValueError(f"cannot unpack {len(items)} values into {len(parts)} names")
        return zip(parts, items)

    def _all(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        groups = (self.visit(node.value) if isinstance(node, ast.Starred) else [self.visit(node)] for node in nodes)
        return tuple(item for group in groups for item in group)

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        if node.id in self.variables:
            return self.variables[node.id]
        if (value := self.outer(self.source, node.id)) is MISSING:
            raise NameError(f"{node.id} is not defined")
        return bare(value)

    def _Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return self._all(node.elts)

    _List = _Tuple

    def _Dict(self, node: ast.Dict) -> dict[Any, Any]:
        entries: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values):
            entries |= self.visit(value) if key is None else {self.visit(key): self.visit(value)}
        return entries

    def _ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> tuple[Any, ...]:
        def items(clauses: list[ast.comprehension]) -> Iterator[Any]:
            if not clauses:
                yield self.visit(node.elt)
                return
            for item in self.visit(clauses[0].iter):
                self.bind(clauses[0].target, bare(item))
                if all(self.visit(test) for test in clauses[0].ifs):
                    yield from items(clauses[1:])

        before = dict(self.variables)
        result, self.variables = tuple(items(node.generators)), before
        return result

    _GeneratorExp = _ListComp

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def _Subscript(self, node: ast.Subscript) -> Any:
        value = self.visit(node.value)
        indexed: Any = to_tensor(value) if is_number(value) else value
        return bare(indexed[self.visit(node.slice)])

    def _Attribute(self, node: ast.Attribute) -> Any:
        value = self.visit(node.value)
        if not hasattr(value, node.attr):
            if node.attr == "value":  # of a constexpr, which is held bare
                return static(value, "what `.value` is taken from")
            if is_number(value):
                value = to_tensor(value)
            elif isinstance(value, ModuleType):
                raise unsupported(f"`{ast.unparse(node)}`", f"{value.__name__} has no such name")
        return bare(getattr(value, node.attr))

    def _JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(map(self.visit, node.values))

    def _FormattedValue(self, node: ast.FormattedValue) -> str:
        value = static(self.visit(node.value), "a value in an f-string")
        value = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(node.conversion, bare)(value)
        return format(value, self.visit(node.format_spec) if node.format_spec else "")

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        return operate(node.op, self.visit(node.operand))

    def _BinOp(self, node: ast.BinOp) -> Any:
        return operate(node.op, self.visit(node.left), self.visit(node.right))

    def _Compare(self, node: ast.Compare) -> Any:
        values = [self.visit(part) for part in (node.left, *node.comparators)]
        return reduce(operator.and_, (operate(op, a, b) for op, a, b in zip(node.ops, values, values[1:])))

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        """A compile-time operand can cut the evaluation short. Tensors are all evaluated, and combined lane by lane."""
        deciding, tensors = isinstance(node.op, ast.Or), []
        for part in node.values:
            value = self.visit(part)
            if isinstance(value, tensor):
                tensors.append(value)
            elif bool(value) == deciding:
                return value
        return reduce(arithmetic.OPERATORS["logical_or" if deciding else "logical_and"], tensors) if tensors else value

    def _IfExp(self, node: ast.IfExp) -> Any:
        condition = self.decide(node.test)
        if isinstance(condition, bool):
            return self.visit(node.body if condition else node.orelse)
        arms = []
        for part in (node.body, node.orelse):
            with self.builder.inside(block := Block()):
                arms.append((block, self.visit(part)))
        return self.choose(condition, arms, "the two sides of a conditional expression")

    def choose(self, condition: Expr, arms: list[tuple[Block, Any]], what: str) -> Any:
        try:
            form = common_form(arms[0][1], arms[1][1])
        except Mismatch as mismatch:
            raise TypeError(f"{what} have different types: {mismatch}") from None
        return joined(IfOp, [condition], arms, form)

    def _Lambda(self, node: ast.Lambda) -> Callable[..., Any]:
        captured, names = dict(self.variables), [argument.arg for argument in node.args.args]

        def function(*values: Any) -> Any:
            inner = Expressions(self.builder, self.source, self.outer)
            inner.variables = captured | dict(zip(names, values, strict=True))
            return inner.visit(node.body)

        return function

    def _Call(self, node: ast.Call) -> Any:
        function, args = self.visit(node.func), self._all(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            kwargs |= {keyword.arg: self.visit(keyword.value)} if keyword.arg else self.visit(keyword.value)
        while not callable(function) and hasattr(function, "fn"):  # under autotune or heuristics
            function = function.fn
        if function is range:
            function = directives.range_
        elif function is print:
            function = directives.device_print
        elif function is isinstance and args[1:] == (constexpr,):
            return not isinstance(args[0], tensor | Compound)
        elif any(function is builtin for builtin in _ON_TENSORS) and any(isinstance(x, tensor) for x in args):
            function = _ON_TENSORS[function]
        if rules := compilation().type_rules:
            rules.check_call(function, args, kwargs)
        return bare(function(*args, **kwargs))
