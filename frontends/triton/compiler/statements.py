"""Running statements. Control flow that depends on run-time values becomes ops with regions."""

import ast
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

from tiletick.frontends.python.source import assigned_names, has_return
from tiletick.frontends.triton.compiler.expressions import Expressions, operate
from tiletick.frontends.triton.language import directives, types
from tiletick.frontends.triton.language.arithmetic import integer_type, truth
from tiletick.frontends.triton.language.errors import unsupported
from tiletick.frontends.triton.language.merging import (
    Mismatch,
    common_form,
    flatten,
    joined,
    rebuild,
    set_name,
    types_of,
)
from tiletick.frontends.triton.language.values import is_number, static, tensor, to_tensor
from tiletick.sim.io.limits import OPERATIONS
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.control import ConditionOp, ForOp, IfOp, ScopeOp, WhileOp, YieldOp
from tiletick.sim.ir.program import Block
from tiletick.sim.ir.values import Type
from tiletick.sim.tile.builder import Expr

_UNROLLED = OPERATIONS.part(16, "iterations")


class Returned(NamedTuple):
    value: Any


class Statements(Expressions):
    _enclosing = 0
    """How many loops and `with` statements are open."""
    _unrolled = 1
    """How many copies the unrolled loops that are open make."""

    def run(self, statements: Sequence[ast.stmt]) -> Returned | None:
        for position, statement in enumerate(statements):
            if isinstance(statement, ast.If) and has_return(statement):
                return self._leaving_if(statement, statements[position + 1 :])
            if (returned := self.visit(statement)) is not None:
                return Returned(returned.value)
        return None

    def _run_enclosed(self, statements: Sequence[ast.stmt]) -> Returned | None:
        self._enclosing += 1
        returned = self.run(statements)
        self._enclosing -= 1
        return returned

    def _run_to_end(self, statements: Sequence[ast.stmt]) -> None:
        if self._run_enclosed(statements) is not None:
            raise unsupported("`return` inside `for`, `while` or `with`")

    # Simple statements

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Expr(self, node: ast.Expr) -> None:
        if isinstance(self.visit(node.value), directives.Scope):
            raise RuntimeError(f"`{ast.unparse(node)}` can be used only in a `with` statement")

    def _Return(self, node: ast.Return) -> Returned:
        return Returned(node.value and self.visit(node.value))

    def _Assert(self, node: ast.Assert) -> None:
        directives.device_assert(self.visit(node.test), self.visit(node.msg) if node.msg else ast.unparse(node.test))

    def _assign(self, target: ast.expr, value: Any) -> None:
        """A number that is given a name becomes a tensor, and so takes part in promotion as one."""
        if isinstance(target, ast.Name):
            self._define(target.id, to_tensor(value) if is_number(value) else value)
        elif isinstance(target, ast.Subscript) and isinstance(items := self.visit(target.value), tuple):
            changed = list(items)
            changed[self.visit(target.slice)] = value
            self._assign(target.value, tuple(changed))
        elif isinstance(target, ast.Attribute) and getattr(
            owner := self.visit(target.value), "under_construction", False
        ):
            setattr(owner, target.attr, value)
        else:
            for part, item in self.unpacked(target, value):
                self._assign(part, item)

    def _define(self, name: str, value: Any) -> None:
        set_name(value, name)
        self.variables[name] = value

    def _Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self._assign(target, value)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        self._assign(node.target, operate(node.op, self.visit(node.target), self.visit(node.value)))

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            return
        value = self.visit(node.value)
        if "constexpr" not in ast.unparse(node.annotation):
            self._assign(node.target, value)
        elif isinstance(value, tensor) and value.handle.constant is not None:
            self.bind(node.target, static(value, "a constexpr"))
        else:
            self.bind(node.target, value)

    # Branches

    def _arms(self, bodies: Sequence[Sequence[ast.stmt]]) -> list[tuple[Block, Returned | None, dict[str, Any]]]:
        before, arms = self.variables, []
        for body in bodies:
            self.variables = dict(before)
            with self.builder.inside(block := Block()):
                arms.append((block, self.run(body), self.variables))
        self.variables = before
        return arms

    def _If(self, node: ast.If) -> Returned | None:
        condition = self.decide(node.test)
        if isinstance(condition, bool):
            return self.run(node.body if condition else node.orelse)
        (then, _, first), (otherwise, _, second) = self._arms([node.body, node.orelse])
        forms = {}
        for name in assigned_names([node]):
            if name in first and name in second and first[name] is not second[name]:
                try:
                    forms[name] = common_form(first[name], second[name])
                except Mismatch as mismatch:
                    if name in self.variables and name != "_":
                        raise TypeError(f"`{name}` has different types after the arms of an `if`: {mismatch}") from None
        arms = [(block, [values[name] for name in forms]) for block, values in ((then, first), (otherwise, second))]
        self.variables |= {name: value for name, value in first.items() if second.get(name, self) is value}
        for name, value in zip(forms, joined(IfOp, [condition], arms, list(forms.values()))):
            self._define(name, value)
        return None

    def _leaving_if(self, node: ast.If, rest: Sequence[ast.stmt]) -> Returned | None:
        """An `if` that may return. What follows it moves into its arms."""
        self.builder.site = self.source.site(node)
        condition = self.decide(node.test)
        if isinstance(condition, bool):
            return self.run([*(node.body if condition else node.orelse), *rest])
        if self._enclosing:
            raise unsupported("`return` inside `for`, `while` or `with`")
        arms = self._arms([[*node.body, *rest], [*node.orelse, *rest]])
        self.builder.site = self.source.site(node)
        values = [(block, returned.value if returned else None) for block, returned, _ in arms]
        return Returned(self.choose(condition, values, "the values that are returned"))

    def _With(self, node: ast.With) -> Returned | None:
        scopes = [self.visit(item.context_expr) for item in node.items]
        if not all(isinstance(scope, directives.Scope) for scope in scopes):
            raise unsupported("`with` on anything but a scope or a hint")
        attributes = {name: value for scope in scopes for name, value in scope.attributes.items()}
        if not attributes:
            return self._run_enclosed(node.body)
        with self.builder.inside(block := Block()):
            self._run_to_end(node.body)
        names = [name for name in assigned_names(node.body) if name in self.variables]
        values = [self.variables[name] for name in names]
        for name, value in zip(
            names, joined(ScopeOp, [], [(block, values)], common_form(values, values), **attributes)
        ):
            self._define(name, value)
        return None

    # Loops

    def _For(self, node: ast.For) -> Returned | None:
        if node.orelse:
            raise unsupported("`else` after a loop")
        over = self.visit(node.iter)
        if isinstance(over, directives.range_):
            self._counted_loop(node, over)
            return None
        around, returned = self._unrolled, None
        items = list(islice(over, _UNROLLED.value // around + 1))
        self._unrolled *= max(len(items), 1)
        if self._unrolled > _UNROLLED.value:
            raise InputError(_UNROLLED.refusal(f"this unrolled loop{', with those around it,' * (around > 1)}"))
        for item in items:
            self.bind(node.target, types.bare(item))
            if (returned := self._run_enclosed(node.body)) is not None:
                break
        self._unrolled = around
        return returned

    def _counted_loop(self, node: ast.For, over: directives.range_) -> None:
        bounds = [to_tensor(bound) for bound in (over.start, over.end, over.step)]
        if not all(bound.dtype.is_int() and bound.numel == 1 for bound in bounds):
            raise TypeError(f"For loop bounds and step must all be ints, are {', '.join(map(str, bounds))}")
        kind = reduce(integer_type, (bound.dtype for bound in bounds)).element
        start, end, step = (self.builder.reshape(bound.handle, ()).to(kind) for bound in bounds)
        if step.constant == 0:
            raise ValueError("a loop's step must not be zero")
        downwards = (step.constant or 0) < 0

        def begin(counter: Expr) -> None:
            self._assign(node.target, tensor(start + end - counter if downwards else counter))

        names = self._carried(node.body, exclude=assigned_names([node.target]))
        body, forms = self._loop_body(node.body, names, [kind], begin)
        initial = flatten([self.variables[name] for name in names], forms)
        operands = [end, start, -step, *initial] if downwards else [start, end, step, *initial]
        self._define_all(names, forms, self.builder.emit(ForOp, operands, types_of(forms), [body], **over.hints))

    def _While(self, node: ast.While) -> None:
        if node.orelse:
            raise unsupported("`else` after a loop")
        b, names = self.builder, self._carried(node.body)
        body, forms = self._loop_body(node.body, names, [], lambda: None)
        initial = flatten([self.variables[name] for name in names], forms)
        head, arguments = b.block(types_of(forms))
        self._define_all(names, forms, arguments)
        with b.inside(head):
            go_on = self.decide(node.test)
            b.emit(ConditionOp, [truth(go_on) if isinstance(go_on, bool) else go_on, *arguments])
        self._define_all(names, forms, b.emit(WhileOp, initial, types_of(forms), [head, body]))

    def _carried(self, body: Sequence[ast.stmt], exclude: Sequence[str] = ()) -> list[str]:
        return [name for name in assigned_names(body) if name in self.variables and name not in ("_", *exclude)]

    def _define_all(self, names: list[str], forms: list[Any], leaves: Sequence[Expr]) -> None:
        for name, value in zip(names, rebuild(forms, iter(leaves))):
            self._define(name, value)

    def _loop_body(
        self, statements: Sequence[ast.stmt], names: list[str], leading: list[Type], begin: Callable[..., None]
    ) -> tuple[Block, list[Any]]:
        """The body, and the forms of what it carries. It is compiled again if it needs more general ones."""
        before = self.variables
        forms = [common_form(before[name], before[name]) for name in names]
        while True:
            block, arguments = self.builder.block([*leading, *types_of(forms)])
            self.variables = dict(before)
            with self.builder.inside(block):
                self._define_all(names, forms, arguments[len(leading) :])
                begin(*arguments[: len(leading)])
                self._run_to_end(statements)
                after, self.variables = [self.variables[name] for name in names], before
                needed = [_carried_form(*each) for each in zip(names, forms, after)]
                if types_of(needed) == types_of(forms):
                    self.builder.emit(YieldOp, flatten(after, forms))
                    return block, forms
            forms = needed


def _carried_form(name: str, before: Any, after: Any) -> Any:
    try:
        return common_form(before, after)
    except Mismatch as mismatch:
        raise TypeError(f"Loop-carried variable {name} must keep its type, but has both {mismatch}") from None
