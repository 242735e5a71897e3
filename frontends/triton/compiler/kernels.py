"""Compiling a kernel for one signature."""

import inspect
import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Protocol

from tiletick.frontends.python.source import Source
from tiletick.frontends.triton.compiler.statements import Statements
from tiletick.frontends.triton.language import types
from tiletick.frontends.triton.language.context import ACTIVE, TypeRules
from tiletick.frontends.triton.language.errors import placed
from tiletick.frontends.triton.language.values import tensor
from tiletick.sim.dtypes import I32, I64
from tiletick.sim.io.limits import NESTING
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.tile.builder import Builder
from tiletick.sim.tile.program import TileProgram


class Compiled(NamedTuple):
    program: TileProgram
    outer: dict[tuple[Source, str], Any]
    """The globals that were read. If one is given another value, the program is out of date."""


class Function(Protocol):
    source: Source
    signature: inspect.Signature
    compiled: dict[Hashable, Compiled]


def compile_kernel(
    function: Function, signature: Mapping[str, Any], constexprs: Mapping[str, Any], type_rules: TypeRules | None = None
) -> TileProgram:
    """`signature` gives the type of each run-time parameter as Triton spells it, and `constexprs` the other values.

    The program's arguments are the run-time parameters in order. A tuple stands for its run-time leaves, and a
    descriptor for its pointer, its sizes (i32) and its strides (i64). A pointer to bools points to i8.
    """
    key = _key((tuple(signature.items()), tuple(constexprs.items()), type_rules))
    known = function.compiled.get(key)
    if known is None or any(source.outer(name) is not value for (source, name), value in known.outer.items()):
        known = function.compiled[key] = _Compilation(function, type_rules).kernel(signature, constexprs)
    return known.program


def _key(value: Any) -> Any:
    """Tells 1 from 1.0 and True, and follows changes to an object such as a layout."""
    value = types.bare(value)
    if isinstance(value, tuple | list):
        return type(value), *map(_key, value)
    if isinstance(value, dict):
        return _key(tuple(value.items()))
    return type(value), value if isinstance(value, Hashable) and not isinstance(value, float) else repr(value)


class _Compilation:
    def __init__(self, function: Function, type_rules: TypeRules | None) -> None:
        self.function, self.type_rules = function, type_rules
        self.builder = Builder(function.source.function.__name__)
        self.outer: dict[tuple[Source, str], Any] = {}
        self.depth = 0

    def kernel(self, signature: Mapping[str, Any], constexprs: Mapping[str, Any]) -> Compiled:
        source = self.function.source
        start = self.builder.site = source.site(source.tree)
        token = ACTIVE.set(self)
        try:
            arguments = {}
            for name, parameter in self.function.signature.parameters.items():
                if name in constexprs or name not in signature:
                    arguments[name] = types.bare(constexprs.get(name, parameter.default))
                    if arguments[name] is parameter.empty:
                        raise TypeError(f"the argument `{name}` is missing")
                else:
                    arguments[name] = self._argument(name, signature[name])
            self._run(source, arguments)
        except Exception as error:
            raise placed(error, self.builder.site or start) from error
        finally:
            ACTIVE.reset(token)
        program = self.builder.finish()
        after_pass("frontend", program.body)
        return Compiled(program, self.outer)

    def _argument(self, name: str, kind: Any) -> Any:
        b = self.builder
        if isinstance(kind, tuple):
            names = getattr(kind, "_fields", range(len(kind)))
            items = [self._argument(f"{name}.{field}", item) for field, item in zip(names, kind)]
            return kind._make(items) if hasattr(kind, "_make") else tuple(items)
        if not isinstance(kind, str):
            return types.bare(kind)
        if match := re.fullmatch(r"tensordesc<(\w+)\[([\d, ]+)\](?:, *(\w+))?>", kind):
            from tiletick.frontends.triton.language.windows import tensor_descriptor

            base, block = self._argument(name, f"*{match[1]}"), [int(size) for size in match[2].split(",")]
            shape = [tensor(b.scalar(f"{name}.shape.{axis}", I32)) for axis in range(len(block))]
            strides = [tensor(b.scalar(f"{name}.strides.{axis}", I64)) for axis in range(len(block))]
            return tensor_descriptor(base, shape, strides, block, match[3] or "zero")
        dtype = types.str_to_ty(kind)
        if isinstance(dtype, types.pointer_type):
            return tensor(b.pointer(name, dtype.stored), dtype)
        return tensor(b.scalar(name, dtype.element))

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            bound = function.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{function.source.function.__name__}(): {error}") from None
        bound.apply_defaults()
        if self.depth == NESTING.value:
            raise InputError(NESTING.refusal("the depth at which jit functions call each other"))
        self.depth += 1
        result = self._run(function.source, {name: types.bare(value) for name, value in bound.arguments.items()})
        self.depth -= 1
        return result

    def _run(self, source: Source, arguments: dict[str, Any]) -> Any:
        self.builder.sources[source.file] = source.file_text
        caller: Site | None = self.builder.site
        frame = Statements(self.builder, source, self._outer)
        frame.variables = arguments
        returned = frame.run(source.tree.body)
        self.builder.site = caller
        return returned.value if returned else None

    def _outer(self, source: Source, name: str) -> Any:
        return self.outer.setdefault((source, name), source.outer(name))
