"""Calls the operators that host code registers for the device with `torch.library`, as FlagGems does.

To torch's dispatcher every tensor is the CPU's, so it would never choose them. We keep them in a table instead, and
look there at the two places where the dispatcher would: before autograd, and after it.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache, partial, wraps
from importlib import import_module
from numbers import Number
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

_AUTOGRAD = "Autograd"
_KINDS = {"PrivateUse1": "npu", "NPU": "npu", "CUDA": "cuda"}
"""The device that each dispatch key stands for, with or without `Autograd` before it."""
_IMPLICIT, _EXPLICIT = "CompositeImplicitAutograd", "CompositeExplicitAutograd"
_TORCHS_OWN = ("aten", "prim", "prims")


class Devices(Protocol):
    torch: Any
    kind: str
    native: str

    def device(self) -> Any: ...

    def all_on_host(self, values: Sequence[Any]) -> bool | None: ...

    def mark(self, result: Any, on_host: bool = True) -> Any: ...

    def as_host_code(self) -> AbstractContextManager[None]: ...


class _Kernel(NamedTuple):
    function: Callable[..., Any]
    with_keyset: bool


class Operators:
    def __init__(self, devices: Devices) -> None:
        self._devices, self._torch = devices, devices.torch
        self._kernels: dict[tuple[str, str, bool], list[_Kernel]] = {}
        """By operator, kind of device, and whether it comes before autograd. The last to be registered is in force."""
        self._routers: dict[str, Any] = {}
        self._on_host: bool | None = None
        """Where an operator without tensor arguments runs. None outside the calls that are routed."""
        self._watching = False
        self._in_backward = False
        """Whether the innermost torch function is a backward pass."""
        self._closed = False
        self._has_kernel = cache(self._torch._C._dispatch_has_kernel_for_dispatch_key)
        self._tensor_parameters = cache(self._find_tensor_parameters)
        base = import_module("torch.utils._python_dispatch").TorchDispatchMode

        def dispatch(mode: Any, operator: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
            with self._torch._C.DisableTorchFunction():
                return self._after_autograd(operator, args, kwargs or {})

        # Unless told otherwise, torch imports its compiler to guard a mode's handler, and that takes seconds.
        members = {"__torch_dispatch__": dispatch, "_should_skip_dynamo": classmethod(lambda cls: False)}
        self._mode = type("DeviceOperators", (base,), members)()

    def __bool__(self) -> bool:
        return bool(self._kernels)

    def any_of(self, names: Sequence[str]) -> bool:
        """Whether one of these aten operators is registered, in any overload."""
        return any(name.removeprefix("aten::").partition(".")[0] in names for name, _, _ in self._kernels)

    def adapt(self, patch: Callable[[Any, str, Any], None], undo: ExitStack) -> None:
        torch, library = self._torch, self._torch.library
        create, key_for_device, get_kernel = (
            library.Library.__init__,
            torch._C._dispatch_key_for_device,
            library.get_kernel,
        )
        self._impl, self._get_kernel = library.Library.impl, get_kernel

        def impl(owner: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
            key = dispatch_key or owner.dispatch_key
            if kind := _KINDS.get(key.removeprefix(_AUTOGRAD)):
                kernel = _Kernel(fn, options.get("with_keyset", False))
                self._register(owner, (_name_of(op_name, owner.ns), kind, key.startswith(_AUTOGRAD)), kernel)
            else:
                is_scripts = callable(fn) and owner.ns not in _TORCHS_OWN and fn is not library.fallthrough_kernel
                self._impl(owner, op_name, self._as_host_code(fn) if is_scripts else fn, dispatch_key, **options)

        def init(owner: Any, ns: str, kind: str, dispatch_key: str = "") -> None:
            create(owner, ns, kind, dispatch_key.replace("NPU", "PrivateUse1"))

        def devices_key(device: str) -> str:
            return {"npu": "PrivateUse1", "NPU": "PrivateUse1", "AutogradNPU": device}.get(device) or key_for_device(
                device
            )

        def built_in_kernel(operator: Any, key: Any) -> Any:
            """Libraries keep it, to fall back on."""
            name = str(getattr(key, "name", key))
            backend = name.removeprefix(_AUTOGRAD)
            return get_kernel(operator, name.replace(backend, "CPU") if backend in _KINDS else key)

        patch(library.Library, "impl", impl)
        patch(library.Library, "__init__", init)
        patch(torch._C, "_dispatch_key_for_device", devices_key)
        patch(library, "get_kernel", built_in_kernel)
        # These only prepare a kernel for torch's compiler.
        for name in ("wrap_triton", "capture_triton"):
            patch(library, name, lambda kernel: kernel)
            patch(torch._library, name, lambda kernel: kernel)
        undo.callback(self._close)

    def _close(self) -> None:
        self._closed = True
        for router in self._routers.values():
            router._destroy()

    def _as_host_code(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Torch calls a custom operator's body with our devices switched off."""

        @wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            if self._closed:
                return function(*args, **kwargs)
            with self._devices.as_host_code():
                return function(*args, **kwargs)

        return run

    def _register(self, owner: Any, key: tuple[str, str, bool], kernel: _Kernel) -> None:
        if not callable(kernel.function):
            raise TypeError(f"an operator's kernel must be callable, not a {type(kernel.function).__name__}")
        name, _, before_autograd = key
        if kernel.function is self._torch.library.fallthrough_kernel:
            return
        self._kernels.setdefault(key, []).append(kernel)
        # A library destroys its handles when it is closed or collected.
        owner._registration_handles.append(SimpleNamespace(destroy=partial(self._unregister, key, kernel)))
        with suppress(RuntimeError):  # torch, too, takes a kernel for an operator that it does not know
            if name not in self._routers and (before_autograd or self._has_kernel(name, _IMPLICIT)):
                self._add_router(name)

    def _unregister(self, key: tuple[str, str, bool], kernel: _Kernel) -> None:
        if others := [each for each in self._kernels.pop(key, ()) if each is not kernel]:
            self._kernels[key] = others

    def _find(self, name: str, *, before_autograd: bool) -> _Kernel | None:
        for kind in (self._devices.kind, self._devices.native):
            if kernels := self._kernels.get((name, kind, before_autograd)):
                return kernels[-1]
        return None

    @contextmanager
    def routing(self, on_host: bool, *, backward: bool = False) -> Iterator[None]:
        """Surrounds one torch function, so that the operators it comes down to are looked up."""
        outer = self._on_host, self._watching, self._in_backward
        with ExitStack() as stack:
            if not self._watching:
                stack.enter_context(self._mode)
            self._on_host, self._watching, self._in_backward = on_host, True, backward
            try:
                yield
            finally:
                self._on_host, self._watching, self._in_backward = outer

    def _runs_on_host(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        torch, devices = self._torch, self._devices
        if self._in_backward:
            # What a composite operator saved for the backward pass carries no mark, so one known operand decides.
            with torch._C.DisableTorchFunction():
                operands = [x for x in args if isinstance(x, torch.Tensor) and x.is_floating_point() and x.dim()]
            if any(devices.all_on_host([each]) for each in operands):
                return True
        on_host = devices.all_on_host([*args, *kwargs.values()])
        return bool(self._on_host) if on_host is None else on_host

    def _add_router(self, name: str) -> None:
        """Takes the operator's place before autograd, where a composite one would be taken apart."""
        built_in, is_composite = self._get_kernel(name, "AutogradCPU"), self._has_kernel(name, _IMPLICIT)

        def route(keyset: Any, *args: Any, **kwargs: Any) -> Any:
            kernel = self._find(name, before_autograd=True)
            if is_composite and not kernel:
                kernel = self._find(name, before_autograd=False)
            if kernel and self._watching and not self._runs_on_host(args, kwargs):
                return self._call(kernel, keyset, args, kwargs)
            return built_in.call_boxed(keyset, *self._rewrapped(name, args), **kwargs)

        namespace, _, operator = name.partition("::")
        router = self._routers[name] = self._torch.library.Library(namespace, "IMPL")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a kernel is overridden
            self._impl(router, operator, route, "AutogradCPU", with_keyset=True)

    def _after_autograd(self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Torch takes the mode off while this runs."""
        name, watching, self._watching = operator.name(), self._watching, False
        try:
            # A backward pass may cross between the two, and its constructors follow the operator before them.
            self._on_host = on_host = self._runs_on_host(args, kwargs)
            if on_host:
                return self._devices.mark(operator(*self._rewrapped(name, args), **kwargs))
            keys = self._torch._C.DispatchKey
            if kernel := self._find(name, before_autograd=False):
                return self._call(kernel, self._torch._C.DispatchKeySet(keys.CPU), args, kwargs)
            args = self._rewrapped(name, args)
            if composite := self._composite_key(operator):
                with self.routing(on_host=False):
                    return operator._op_dk(getattr(keys, composite), *args, **kwargs)
            return operator(*args, **kwargs)
        finally:
            self._watching = watching

    def _rewrapped(self, name: str, args: Sequence[Any]) -> Sequence[Any]:
        """Python is handed a number where torch had wrapped one as a tensor. Only a few operators take it back so."""
        torch = self._torch
        numbers = [n for n in self._tensor_parameters(name) if n < len(args) and isinstance(args[n], Number)]
        if not numbers:
            return args
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            other = next((each for each in args if isinstance(each, torch.Tensor)), args[numbers[0]])
            tensors = {n: torch.scalar_tensor(args[n], dtype=torch.result_type(other, args[n])) for n in numbers}
        self._devices.mark(list(tensors.values()))
        return [tensors.get(n, each) for n, each in enumerate(args)]

    def _find_tensor_parameters(self, name: str) -> list[int]:
        """The positions of those that take no number."""
        base, _, overload = name.partition(".")
        if not base.startswith("aten::") or self._torch._C._should_allow_numbers_as_tensors(
            base.removeprefix("aten::")
        ):
            return []
        parameters = self._torch._C._get_schema(base, overload).arguments
        return [n for n, each in enumerate(parameters) if str(each.type) in ("Tensor", "Optional[Tensor]")]

    def _composite_key(self, operator: Any) -> str | None:
        """If torch has written the operator in terms of others, which may be registered."""
        name = operator.name()
        if operator.namespace != "aten" or operator.is_view or self._has_kernel(name, "CPU"):
            return None
        return next((key for key in (_EXPLICIT, _IMPLICIT) if self._has_kernel(name, key)), None)

    def _call(self, kernel: _Kernel, keyset: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if kwargs.get("device") is not None:
            kwargs = {**kwargs, "device": self._devices.device()}
        with self._devices.as_host_code():
            return kernel.function(*([keyset] if kernel.with_keyset else []), *args, **kwargs)


def _name_of(operator: Any, namespace: str) -> str:
    name: str = operator if isinstance(operator, str) else operator.name()
    return (name if "::" in name else f"{namespace}::{name}").removesuffix(".default")
