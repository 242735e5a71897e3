"""Makes CPU torch answer for `cuda` and `npu`.

Every tensor stays in host memory. Those that the script would have on the host are marked, and the rest say that they
are on the device. Moving a tensor between the two copies it, as it would. Torch's own code is always told the truth.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from tiletick.frontends.python.device import current_target, device_type
from tiletick.frontends.python.torch import modules
from tiletick.frontends.python.torch.library import Operators

_ON_HOST = "_tiletick_on_host"
_KINDS = ("cuda", "npu")
_PRODUCTS = ("matmul", "__matmul__", "mm", "bmm", "addmm", "baddbmm", "linear", "einsum")
_NORMS = ("layer_norm", "group_norm", "native_layer_norm", "native_group_norm")
# A device sums these in float32. In float16 the CPU's products are far slower, and its norms' gradients coarser.
_IN_FLOAT32 = {
    **dict.fromkeys(_PRODUCTS, ("torch.float16",)),
    **dict.fromkeys(_NORMS[:2], ("torch.float16", "torch.bfloat16")),
}
_BACKWARD = ("backward", "grad")


class NpuDevice(str):
    """Stands for `torch.device("npu")`. Teaching torch the name could not be undone."""

    type = "npu"
    devices: "_Devices"

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """What `isinstance` falls back on."""
        return self.devices.torch.device

    def __enter__(self) -> "NpuDevice":
        self._outer, self.devices.default = self.devices.default, self.type
        return self

    def __exit__(self, *error: object) -> None:
        self.devices.default = self._outer

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    @property
    def index(self) -> int:  # type: ignore[override]
        return 0

    def __eq__(self, other: object) -> bool:
        return str(other).startswith(_KINDS)  # there is only one device

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.type)

    def __repr__(self) -> str:
        return "device(type='npu', index=0)"


def asked_by_torch(depth: int = 2) -> bool:
    return str(sys._getframe(depth).f_globals.get("__name__")).partition(".")[0] == "torch"


class _Devices:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.native = self.kind = device_type(current_target())
        """`kind` is what the script called the device when it last put a tensor there."""
        self.named = {self.native}
        self.default = "cpu"
        self.operators = Operators(self)

        def dispatch(mode: Any, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
            return self.call(function, args, kwargs or {})

        self.mode = type("Devices", (torch.overrides.TorchFunctionMode,), {"__torch_function__": dispatch})()

    @contextmanager
    def as_host_code(self) -> Iterator[None]:
        """A mode is off inside the functions that it handles, and some of those call the script's own code."""
        with ExitStack() as stack:
            stack.enter_context(self.torch._C._EnableTorchFunction())
            if self.mode not in self.torch.overrides._get_current_function_mode_stack():
                stack.enter_context(self.mode)
            yield

    def kind_of(self, device: Any) -> str | None:
        if type(device) is int:
            return self.kind
        if not isinstance(device, str | self.torch.device):
            return None
        kind = str(device).partition(":")[0]
        return "npu" if kind == "cuda" and modules.cuda_means_npu() else kind

    def device(self, kind: str | None = None) -> Any:
        if (kind or self.kind) == "npu":
            device = NpuDevice("npu:0")
            device.devices = self
            return device
        with self.torch._C.DisableTorchFunction():
            return self.torch.device("cuda", 0)

    def _storage(self, tensor: Any) -> Any:
        with self.torch._C.DisableTorchFunction():
            return tensor.untyped_storage() if self.torch._C._has_storage(tensor) else tensor

    def on_host(self, tensor: Any) -> bool:
        return getattr(self._storage(tensor), _ON_HOST, False)

    def all_on_host(self, values: Sequence[Any]) -> bool | None:
        """None if there is no tensor among them."""
        tensors = list(self._tensors(values))
        on_device = [tensor for tensor in tensors if not self.on_host(tensor)]
        if len(on_device) in (0, len(tensors)):
            return not on_device if tensors else None
        # After a tensor of the host's, one of rank 0 counts as a number, as in `alpha=`.
        with self.torch._C.DisableTorchFunction():
            is_host_call = self.on_host(tensors[0]) and tensors[0].dim() > 0
            return is_host_call and not any(tensor.dim() for tensor in on_device)

    def mark(self, result: Any, on_host: bool = True) -> Any:
        for tensor in self._tensors([result]):
            setattr(self._storage(tensor), _ON_HOST, on_host)
        return result

    def _tensors(self, values: Sequence[Any]) -> Iterator[Any]:
        for value in values:
            if isinstance(value, self.torch.Tensor):
                yield value
            elif isinstance(value, list | tuple) and value and isinstance(value[0], self.torch.Tensor | None):
                yield from self._tensors(value)

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Any torch function, with devices replaced and its results marked."""
        torch, name = self.torch, getattr(function, "__name__", "")
        if function is torch.device:
            kind = self.kind_of(args[0] if args else kwargs.get("type"))
            return self.device(kind) if kind == "npu" else function(*args, **kwargs)
        if name in ("__get__", "__set__"):
            result = function(*args, **kwargs)
            is_gradient = function.__self__ is torch._C.TensorBase.grad
            return self.mark(result, self.on_host(args[0])) if is_gradient else result
        inputs = list(self._tensors([*args, *kwargs.values()]))
        kind = self.kind_of(kwargs.get("device"))
        if kind in _KINDS:
            kwargs = {**kwargs, "device": "cpu"}
        if kwargs.get("pin_memory"):
            kwargs = {**kwargs, "pin_memory": False}
        if name in ("to", "_parse_to"):
            place = int(name == "to")
            if len(args) > place and (named := self.kind_of(args[place])):
                kind, args = named, [*args[:place], "cpu" if named in _KINDS else args[place], *args[place + 1 :]]
            elif len(inputs) > 1:
                kind = "cpu" if self.on_host(inputs[1]) else self.kind
            if name == "_parse_to":  # how a module's `to` learns where its parameters go
                parsed = function(*args, **kwargs)
                return (self.device(kind), *parsed[1:]) if kind in _KINDS else parsed
        if (used := kind or (None if inputs else self.default)) in _KINDS:
            self.kind = used
            self.named.add(used)
        from_host = self.all_on_host(inputs)
        if kind is None and name != "cpu":
            on_host = self.default == "cpu" if from_host is None else from_host
            result = self._compute(function, args, kwargs, inputs, on_host)
            return self.mark(result) if on_host else result
        on_host = kind not in _KINDS
        if inputs and self.on_host(inputs[0]) != on_host:
            return self._moved(function(*args, **kwargs), inputs[0], on_host)
        result = self._compute(function, args, kwargs, inputs, on_host)
        if name in ("as_tensor", "asarray") and not inputs and not on_host:
            result = result.clone()  # it may share a numpy array's memory
        return self.mark(result, on_host)

    def _compute(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], inputs: Sequence[Any], on_host: bool
    ) -> Any:
        name, narrow = getattr(function, "__name__", ""), {tensor.dtype for tensor in inputs}
        is_narrow = len(narrow) == 1 and str(*narrow) in _IN_FLOAT32.get(name, ()) and "out" not in kwargs
        if is_narrow and (on_host or not self.operators.any_of(_PRODUCTS if name in _PRODUCTS else _NORMS)):
            wide = [x.float() if isinstance(x, self.torch.Tensor) else x for x in (*args, *kwargs.values())]
            return function(*wide[: len(args)], **dict(zip(kwargs, wide[len(args) :]))).to(*narrow)
        if not self.operators or (on_host and name not in _BACKWARD):
            return function(*args, **kwargs)
        with self.operators.routing(on_host, backward=name in _BACKWARD):
            return function(*args, **kwargs)

    def _moved(self, result: Any, source: Any, on_host: bool) -> Any:
        """A copy on the other side. Its gradient crosses back."""
        if result is source:
            result = result.clone()

        def cross_back(gradients: Sequence[Any], unused: object) -> tuple[Any, ...]:
            with self.torch._C.DisableTorchFunction(), self.torch._C._DisableTorchDispatch():
                return tuple(each if each is None else self.mark(each.clone(), not on_host) for each in gradients)

        if getattr(result, "grad_fn", None):
            result.grad_fn.register_hook(cross_back)
        return self.mark(result, on_host)


def adapt(torch: Any, undo: ExitStack) -> None:
    patch, devices = partial(modules.patch, undo), _Devices(torch)
    _adapt_tensors(torch, devices, patch)
    modules.adapt(torch, undo, asked_by_torch)
    devices.operators.adapt(patch, undo)
    patch(torch.autograd, "_engine_run_backward", devices.as_host_code()(torch.autograd._engine_run_backward))
    generator, from_numpy, load, autocast = torch.Generator, torch.from_numpy, torch.load, torch.autocast.__init__

    def load_on_host(file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        return load(file, "cpu", *args, **kwargs)

    def autocast_on_host(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        on_device = device_type in _KINDS
        autocast(
            self, "cpu" if on_device else device_type, dtype or (torch.half if on_device else None), *args, **kwargs
        )

    def set_default_device(device: Any) -> None:
        devices.default = devices.kind_of(device) or "cpu"

    def asking_the_host(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda device_type="cpu", *args: function("cpu" if device_type in _KINDS else device_type, *args)

    for name in ("get_autocast_dtype", "set_autocast_dtype", "is_autocast_enabled"):
        patch(torch, name, asking_the_host(getattr(torch, name)))
    patch(torch, "load", load_on_host)
    patch(torch.autocast, "__init__", autocast_on_host)
    patch(torch, "from_numpy", lambda array: devices.mark(from_numpy(array)))
    patch(torch, "set_default_device", set_default_device)
    patch(torch, "get_default_device", lambda: _default_device(devices, asked_by_torch()))
    instances = type("Generators", (type(generator),), {"__instancecheck__": lambda _, o: isinstance(o, generator)})
    patch(torch, "Generator", instances("Generator", (generator,), {"__new__": lambda _, device=None: generator()}))
    undo.enter_context(devices.mode)


def _default_device(devices: _Devices, truthfully: bool) -> Any:
    return devices.torch.device("cpu") if truthfully or devices.default == "cpu" else devices.device(devices.default)


def _adapt_tensors(torch: Any, devices: _Devices, patch: Callable[[Any, str, Any], None]) -> None:
    base = torch._C.TensorBase

    def claim(name: str, on_device: Callable[[], Any]) -> None:
        def get(tensor: Any) -> Any:
            with torch._C.DisableTorchFunction():
                truthful = asked_by_torch() or tensor.is_meta or devices.on_host(tensor)
                return getattr(base, name, _NO).__get__(tensor) if truthful else on_device()

        patch(torch.Tensor, name, property(get))

    claim("device", devices.device)
    claim("is_cuda", lambda: "cuda" in devices.named or modules.cuda_means_npu())
    claim("is_npu", lambda: "npu" in devices.named)
    claim("is_cpu", lambda: False)
    for kind in _KINDS:
        patch(torch.Tensor, kind, lambda tensor, *args, _kind=kind, **kwargs: tensor.to(_kind))
    patch(torch.nn.Module, "npu", lambda module, device=None: module.to("npu"))
    patch(torch.Tensor, "get_device", lambda tensor: -1 if asked_by_torch() or devices.on_host(tensor) else 0)
    patch(torch.Tensor, "pin_memory", lambda tensor, device=None: tensor)


_NO = property(lambda tensor: False)
