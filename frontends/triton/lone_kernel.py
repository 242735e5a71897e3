"""One kernel of a file, run alone on the buffers that a launch file describes."""

import ast
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from tiletick.frontends.triton.arguments import Storage, Unbacked, tl
from tiletick.frontends.triton.definitions import define, kernel_names
from tiletick.frontends.triton.failures import failure, refusal
from tiletick.frontends.triton.host.autotune import Wrapper
from tiletick.frontends.triton.jit import JITFunction, kernel_under
from tiletick.frontends.triton.launching import Call
from tiletick.frontends.triton.process import as_module
from tiletick.frontends.triton.routes import route_for
from tiletick.frontends.triton.script import read_python
from tiletick.frontends.triton.serving import serving
from tiletick.frontends.triton.session import Session, site_of
from tiletick.sim.dtypes import Array
from tiletick.sim.io.launch_file import BufferSpec, LaunchFile
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.control_arguments import ControlArgument
from tiletick.sim.protocols import Request, Runner

# What the compiled kernel takes besides its own arguments, in a launch file written for its HIVM.
_IMPLICIT = ("ffts_base_address", "sync_block_lock", "workspace", "grid_x", "grid_y", "grid_z")


class LoneKernel:
    target = None
    steering: Sequence[ControlArgument] = ()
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
        session = Session(runner, self._route, consumed=False)
        with serving(session), as_module("__kernel__", name, self._text, ()) as namespace:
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
        named = {**self._table("options"), **self._constexprs(function)}
        for name in named:
            if name not in function.arg_names and not name.islower():  # as all launch options are
                raise InputError(self._unknown(function, name), self._file.site(name))
        for key, value in self._file.arguments.items():
            if name := self._parameter(function, key):
                named[name] = Unbacked(name, value.dtype, value) if isinstance(value, BufferSpec) else value
        varied = {self._parameter(function, key): number for key, number in scalars.items()}
        if buffers := [name for name in varied if isinstance(named.get(name), Unbacked)]:
            raise InputError(f"`{buffers[0]}` is a buffer, so it cannot be varied")
        named.update(varied)
        session.general = frozenset(varied)
        while kernel is not function:
            if isinstance(kernel, Wrapper) and not kernel.supplied() <= named.keys():  # or the launch file has chosen
                named = {**kernel.supply(self._file.grid, (), named), **named}
            kernel = kernel.fn
        parameters = function.signature.parameters.values()
        if missing := [p.name for p in parameters if p.name not in named and p.default is p.empty]:
            raise InputError(f"{self.label} also needs {', '.join(missing)}", self._file.site("args"))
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

    def _constexprs(self, function: JITFunction) -> dict[str, Any]:
        """A launch file written for the HIVM has none, so they may come from a `LAUNCH` dict beside the kernel."""
        table = self._table("constexpr") if "constexpr" in self._file.extra else declared_constexprs(self._tree)
        return {name: self._constant(value) for name, value in table.items()}

    def _constant(self, value: Any) -> Any:
        """JSON has no tuples, types or functions: they are written as lists, as "tl.float16" and by name."""
        if isinstance(value, list):
            return tuple(map(self._constant, value))
        if isinstance(value, str) and value.startswith("tl.") and isinstance(getattr(tl, value[3:], None), tl.dtype):
            return getattr(tl, value[3:])
        if isinstance(value, str) and isinstance(self._namespace.get(value), JITFunction):
            return self._namespace[value]
        return value

    def _parameter(self, function: JITFunction, key: str) -> str:
        """The name that a key stands for, or "" for an argument that only the compiled kernel has."""
        names = self._file.extra.get("names")
        if not isinstance(names, Mapping):
            runtime = [parameter.name for parameter in function.params if not parameter.is_constexpr]
            # Positions count the constexprs too, unless the file gives just as many as there are without them.
            all_given = set(self._file.arguments) == set(map(str, range(len(runtime))))
            listed = names if isinstance(names, list) else runtime if all_given else function.arg_names
            names = {str(position): name for position, name in enumerate(listed)}
        name = str(names.get(key, key))
        if name in function.arg_names:
            return name
        if name in _IMPLICIT:
            return ""
        raise InputError(self._unknown(function, name), self._file.site(key))

    def _unknown(self, function: JITFunction, name: str) -> str:
        return f"{self.label} has no parameter {name!r}; it has {', '.join(function.arg_names) or 'none'}"


def declared_constexprs(tree: ast.Module) -> Mapping[str, Any]:
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "LAUNCH":
            with suppress(ValueError, TypeError, AttributeError):
                return dict(ast.literal_eval(statement.value).get("constexpr", {}))
    return {}
