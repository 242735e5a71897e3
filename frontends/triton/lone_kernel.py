"""One kernel of a file, run alone on the buffers that a launch file describes."""

import ast
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from tiletick.frontends.python.definitions import define, kernel_names
from tiletick.frontends.python.failures import failure, refusal
from tiletick.frontends.python.process import as_module
from tiletick.frontends.python.script import read_python
from tiletick.frontends.triton.arguments import Storage, Unbacked, tl
from tiletick.frontends.triton.choosing import one_route_for_sweep, route_for
from tiletick.frontends.triton.host.autotune import Wrapper
from tiletick.frontends.triton.jit import KernelFunction, kernel_under, site_of
from tiletick.frontends.triton.launching import Call
from tiletick.frontends.triton.serving import serving_triton
from tiletick.frontends.triton.session import Session
from tiletick.sim.dtypes import Array
from tiletick.sim.io.launch_file import BufferSpec, LaunchFile
from tiletick.sim.io.signature import GRID, BoundSignature, Given, Parameter, Signature, given_in, gives_first, names_in
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Request, Runner, Workload

# What the compiled kernel takes besides its own arguments, in a launch file written for its HIVM.
_IMPLICIT = ("ffts_base_address", "sync_block_lock", "workspace", *GRID)


class LoneKernel(Workload):
    repeatable = False

    def __init__(self, request: Request, launch: LaunchFile) -> None:
        self._request, self._file = request, launch
        self._text, self._tree = read_python(request)
        self._route = route_for(request.options)
        self.label = self._kernel_name()

    def _kernel_name(self) -> str:
        extra, names = self._file.extra, kernel_names(self._tree)
        wanted = self._request.options.get("entry") or extra.get("kernel") or extra.get("entry")
        if isinstance(wanted, list) and wanted:
            wanted = str(wanted[0]).removesuffix("_mix_aic").removesuffix("_mix_aiv")
        if wanted is None and len(names) == 1:
            return names[0]
        if not isinstance(wanted, str):
            cause = f'set "kernel" to one of {", ".join(names)}' if names else "there is no @triton.jit function"
            raise InputError(f"{cause} in {self._request.name}", self._file.site("kernel"))
        return wanted

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        name = self._request.name
        session = Session(runner, route=self._route, consumed=False)
        with serving_triton(session), as_module("__kernel__", name, self._text, ()) as namespace:
            try:
                return self._launch(session, self._kernel(namespace), scalars)
            except (Exception, SystemExit) as error:
                if error is session.fault:
                    raise
                finding = failure(error, name)
                raise refusal(error, name) or InputError(finding.message, finding.labels[0].site) from None

    def _kernel(self, namespace: dict[str, Any]) -> Any:
        named = [value for value in self._table("constexpr").values() if isinstance(value, str)]
        define(self._tree, self._request.name, [self.label, *named], namespace)
        self._namespace = namespace
        kernel = namespace.get(self.label)
        if not kernel_under(kernel):
            known = ", ".join(kernel_names(self._tree)) or "none"
            cause = f"there is no kernel `{self.label}` in {self._request.name}; it has {known}"
            raise InputError(cause, self._file.site("kernel"))
        return kernel

    def _launch(self, session: Session, kernel: Any, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        function = kernel_under(kernel)
        assert function is not None
        signature = self._signature({each.name: each.is_constexpr for each in function.params})
        named = {**self._table("options"), **{name: self._constant(value) for name, value in self._constants.items()}}
        for name in named:
            if name not in function.arg_names and not name.islower():  # as all launch options are
                raise InputError(signature.unknown(name), self._file.site(name))
        for name, value in _by_name(signature, given_in(self._file)).items():
            named[name] = Unbacked(name, value.dtype, value) if isinstance(value, BufferSpec) else value
        varied = _by_name(signature, [Given(key, number, self._file.site(key)) for key, number in scalars.items()])
        if buffers := [name for name in varied if isinstance(named.get(name), Unbacked)]:
            raise InputError(f"`{buffers[0]}` is a buffer, so it cannot be varied")
        named.update(varied)
        session.general = frozenset(varied)
        while kernel is not function:
            if isinstance(kernel, Wrapper) and not kernel.supplied() <= named.keys():  # or the launch file has chosen
                named = {**kernel.supply(self._file.grid, (), named), **named}
            kernel = kernel.fn
        needed = {name for name, each in function.signature.parameters.items() if each.default is each.empty}
        if missing := [each for each in signature.parameters if each.name in needed and each.name not in named]:
            raise InputError(signature.lacking(missing), self._file.site("args"))
        call = Call.bound(function, (), named)
        arguments = call.arguments()
        storage = Storage(arguments.leaves, site_of(function))
        session.simulate(session.compile(function, arguments, call.options), self._file.grid, storage)
        specs = [leaf.spec for leaf in arguments.leaves if isinstance(leaf, Unbacked) and leaf.spec]
        return {
            spec.key: partial(buffer.array, spec.dtype, spec.shape)
            for spec, buffer in zip(specs, storage.buffers)
            if buffer.output
        }

    def _table(self, key: str) -> Mapping[str, Any]:
        table = self._file.extra.get(key) or {}
        if not isinstance(table, Mapping):
            raise InputError(f'"{key}" must be an object keyed by name', self._file.site(key))
        return table

    @property
    def _constants(self) -> Mapping[str, Any]:
        """A launch file written for the HIVM has none, so they may come from a `LAUNCH` dict beside the kernel."""
        return self._table("constexpr") if "constexpr" in self._file.extra else _declared_constexprs(self._tree)

    def _constant(self, value: Any) -> Any:
        """JSON has no tuples, types or functions: they are written as lists, as "tl.float16" and by name."""
        if isinstance(value, list):
            return tuple(map(self._constant, value))
        if isinstance(value, str) and value.startswith("tl.") and isinstance(getattr(tl, value[3:], None), tl.dtype):
            return getattr(tl, value[3:])
        if isinstance(value, str) and isinstance(self._namespace.get(value), KernelFunction):
            return self._namespace[value]
        return value

    def _signature(self, is_constant: Mapping[str, bool], defaults: Mapping[str, object] = {}) -> Signature[Parameter]:
        """`is_constant` has each parameter, in order."""
        if isinstance(self._file.extra.get("names"), list | Mapping):
            names = names_in(self._file)
        else:
            # Positions count the constexprs too, unless the file gives just as many as there are without them.
            runtime = [name for name in is_constant if not is_constant[name]]
            counted = runtime if gives_first(self._file, len(runtime)) else is_constant
            names = {str(position): name for position, name in enumerate(counted)}
        parameters = [
            Parameter(
                position=position,
                name=name,
                spellings=(name, *(key for key in names if names[key] == name)),
                implicit=None if name in is_constant else name,
                is_constant=is_constant.get(name, False),
                default=defaults.get(name, ...),
            )
            for position, name in enumerate([*is_constant, *_IMPLICIT])
        ]
        return Signature(self.label, parameters)

    @property
    def signature(self) -> BoundSignature:
        """From the syntax tree. A kernel that this file only imports has the parameters that the launch file gives."""
        functions = (node for node in ast.walk(self._tree) if isinstance(node, ast.FunctionDef))
        function = next((node for node in functions if node.name == self.label), None)
        declared, defaults = _parameters_of(function) if function else (self._parameters_given(), {})
        signature = self._signature(declared, defaults)
        given = signature.match(given_in(self._file))
        return BoundSignature(signature.parameters, given, self._constants, self._table("options"))

    def _parameters_given(self) -> dict[str, bool]:
        names = names_in(self._file) if self._file.extra.get("names") else {}
        return {names.get(key, key): False for key in self._file.arguments if names.get(key, key) not in _IMPLICIT}

    def sweep_options(self, figures: Collection[str], launch_options: Collection[str]) -> Mapping[str, Any]:
        return one_route_for_sweep(self._request.options, figures, launch_options)


def _by_name(signature: Signature[Parameter], arguments: Iterable[Given]) -> dict[str, Any]:
    """Without those that only the compiled kernel has."""
    pairs = ((signature.parameters[position], given) for position, given in signature.match(arguments).items())
    return {parameter.name: given.value for parameter, given in pairs if not parameter.implicit}


def _parameters_of(function: ast.FunctionDef) -> tuple[dict[str, bool], dict[str, object]]:
    """Whether each is a constexpr, and the defaults that are literals."""
    positional = [*function.args.posonlyargs, *function.args.args]
    defaults = {}
    for parameter, default in zip(reversed(positional), reversed(function.args.defaults)):
        with suppress(ValueError, TypeError):
            defaults[parameter.arg] = ast.literal_eval(default)
    parameters = [*positional, *function.args.kwonlyargs]
    annotations = {each.arg: ast.unparse(each.annotation) if each.annotation else "" for each in parameters}
    return {name: "constexpr" in annotation for name, annotation in annotations.items()}, defaults


def _declared_constexprs(tree: ast.Module) -> Mapping[str, Any]:
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "LAUNCH":
            with suppress(ValueError, TypeError, AttributeError):
                return dict(ast.literal_eval(statement.value).get("constexpr", {}))
    return {}
