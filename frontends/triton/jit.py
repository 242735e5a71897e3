"""A function under `triton.jit`, as far as compiling it goes. `launching` lets scripts launch it."""

import ast
import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tiletick.frontends.python.source import Source
from tiletick.frontends.triton.compiler.kernels import Compiled, compile_kernel
from tiletick.frontends.triton.language.context import ACTIVE
from tiletick.frontends.triton.language.errors import CompilationError
from tiletick.frontends.triton.language.types import constexpr, constexpr_function
from tiletick.sim.io.source import Site

__all__ = ["CompilationError", "KernelFunction", "compile_kernel", "constexpr_function", "jit", "kernel_under"]


class Parameter(NamedTuple):
    num: int
    name: str
    annotation: Any
    """As written, or None."""
    default: Any
    do_not_specialize: bool
    do_not_specialize_on_alignment: bool

    @property
    def has_default(self) -> bool:
        return self.default is not inspect.Parameter.empty

    @property
    def is_constexpr(self) -> bool:
        return self.annotation is constexpr or (isinstance(self.annotation, str) and "constexpr" in self.annotation)

    @property
    def is_const(self) -> bool:
        return not self.is_constexpr and "const" in str(self.annotation)


class MockTensor(NamedTuple):
    """Stands for an array of this type in `warmup`."""

    dtype: Any
    shape: Any = None

    @staticmethod
    def wrap_dtype(argument: Any) -> Any:
        """`warmup` takes a dtype as it is."""
        return argument


class KernelFunction:
    __name__: str

    @classmethod
    def jit(cls, fn: Callable[..., Any] | None = None, **options: Any) -> Any:
        """The decorator, with or without options."""
        return functools.partial(cls, **options) if fn is None else cls(fn, **options)

    def __init__(self, fn: Callable[..., Any], **options: Any) -> None:
        """The options of `triton.jit` steer specialisation and debugging, and change no result."""
        if not inspect.isfunction(fn):
            raise TypeError(f"triton.jit needs a function, not {type(fn).__name__}")
        functools.update_wrapper(self, fn, updated=())
        self.fn, self.options, self.source, self.signature = fn, options, Source(fn), inspect.signature(fn)
        self.arg_names = list(self.signature.parameters)
        self.__globals__, self.module = fn.__globals__, fn.__module__
        self.version, self.debug, self.noinline = options.get("version"), options.get("debug"), options.get("noinline")
        self.launch_metadata = options.get("launch_metadata")
        self.do_not_specialize = options.get("do_not_specialize") or []
        self.do_not_specialize_on_alignment = options.get("do_not_specialize_on_alignment") or []
        self.pre_run_hooks: list[Callable[..., object]] = []
        # Triton's caches, which libraries clear or count. Ours is `compiled`, so these stay empty.
        self.hash = self.kernel = None
        self.used_global_vals: dict[Any, Any] = {}
        self.cache: defaultdict[Any, dict[Any, Any]] = defaultdict(dict)
        self.device_caches: defaultdict[Any, tuple[Any, ...]] = defaultdict(lambda: ({}, {}, None, None, None))
        self.params = [
            Parameter(
                number,
                name,
                None if each.annotation is each.empty else each.annotation,
                each.default,
                name in self.do_not_specialize or number in self.do_not_specialize,
                name in self.do_not_specialize_on_alignment or number in self.do_not_specialize_on_alignment,
            )
            for number, (name, each) in enumerate(self.signature.parameters.items())
        ]
        self.constexprs = [each.num for each in self.params if each.is_constexpr]
        self.tuned: frozenset[str] = frozenset()
        """The parameters whose values an autotuner has chosen for the next launch."""
        self.compiled: dict[Hashable, Compiled] = {}

    @property
    def src(self) -> str:
        return self.source.text

    @src.setter
    def src(self, text: str) -> None:
        """Test suites make kernels from a template this way."""
        self.source, self.compiled = Source(self.fn, text), {}

    def _unsafe_update_src(self, text: str) -> None:
        self.src = text

    @property
    def raw_src(self) -> list[str]:
        return inspect.getsourcelines(self.fn)[0]

    @property
    def starting_line_number(self) -> int:
        return self.fn.__code__.co_firstlineno

    def parse(self) -> ast.Module:
        return ast.parse(self.src)

    def get_capture_scope(self) -> dict[str, Any]:
        return {**self.__globals__, **inspect.getclosurevars(self.fn).nonlocals}

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        self.pre_run_hooks.append(hook)

    def repr(self, specialization: Any) -> str:
        naming = self.options.get("repr")
        return str(naming(specialization)) if naming else self.__name__

    def is_gluon(self) -> bool:
        return False

    @property
    def cache_key(self) -> str:
        """Libraries file their tuning results under it, so it must never equal a real Triton's."""
        from hashlib import sha256

        return "tiletick" + sha256("".join(self._definitions(set())).encode()).hexdigest()

    def _definitions(self, seen: set["KernelFunction"]) -> Iterator[str]:
        """Its source, and the jit functions and constexprs that it uses."""
        seen.add(self)
        yield self.src
        for name in sorted({node.id for node in ast.walk(self.source.tree) if isinstance(node, ast.Name)}):
            value = None
            with suppress(ValueError):  # a variable of the enclosing function that has no value yet
                value = self.source.outer(name)
            if isinstance(value, KernelFunction) and value not in seen:
                yield from value._definitions(seen)
            elif isinstance(value, constexpr):
                yield f"{name} = {value.value!r}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (compilation := ACTIVE.get()) is None:
            raise RuntimeError("Cannot call @triton.jit'd outside of the scope of a kernel")
        return compilation.call(self, args, kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        """Inside a kernel, a jit function of a class is a method."""
        return self if instance is None or ACTIVE.get() is None else functools.partial(self, instance)

    def __repr__(self) -> str:
        return f"JITFunction({self.fn.__module__}:{self.fn.__qualname__})"


jit = KernelFunction.jit


def kernel_under(wrapper: Any) -> KernelFunction | None:
    """Decorators of kernels, a project's own too, keep what they wrap in `fn`."""
    while not isinstance(wrapper, KernelFunction | None):
        wrapper = vars(wrapper).get("fn") if hasattr(wrapper, "run") else None
    return wrapper


def site_of(function: KernelFunction) -> Site:
    return Site(function.source.file, function.source.tree.lineno)
