"""`torch.cuda`, `torch.npu` and `torch_npu`, as far as scripts use them around their kernels."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from tiletick.frontends.python.device import current_target, device_type, properties, torch_device
from tiletick.frontends.python.host import current_host
from tiletick.frontends.python.torch.generator import DeviceGenerator
from tiletick.frontends.python.torch.operators import OPERATORS

# Nominal: scripts compare these with thresholds. 8.0 keeps them off the paths that only one maker's newest chips have.
_CAPABILITY = (8, 0)
_MEMORY_BYTES = 32 << 30
_MISSING = object()

_WITHOUT_EFFECT = (
    "empty_cache", "init", "reset_max_memory_allocated", "reset_peak_memory_stats", "set_device",
    "ipc_collect", "set_compile_mode", "set_option", "synchronize",
)  # fmt: skip


class Event:
    """Reads the simulated clock, which only kernels advance."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._time_us: float | None = None

    def record(self, stream: Any = None) -> None:
        self._time_us = current_host().clock_us

    def elapsed_time(self, end: "Event") -> float:
        if self._time_us is None or end._time_us is None:
            raise RuntimeError("both events must be recorded before the time between them is asked for")
        return (end._time_us - self._time_us) / 1000

    def query(self) -> bool:
        return True

    def synchronize(self, stream: Any = None) -> None:
        pass

    wait = synchronize


class Stream:
    """Launches run one after another, so streams, and contexts that choose one or a device, do nothing."""

    cuda_stream = npu_stream = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def synchronize(self, other: Any = None) -> None:
        pass

    wait_stream = wait_event = synchronize


class _SideStream(Stream):
    """One that the script made itself."""

    def __enter__(self) -> Stream:
        return _choose_stream(self)


def _choose_stream(stream: Any = None) -> Stream:
    if isinstance(stream, _SideStream):
        current_host().runner.leave_unchecked("races between streams: their launches ran one after another")
    return Stream()


class _Inert(Stream):
    """Any part of the profiler. It records nothing: the run's own result is the profile."""

    def __getattr__(self, name: str) -> "_Inert":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> "_Inert":
        return self


_CLASSES = {"Event": Event, "Stream": _SideStream, "device": Stream}


def _memory_bytes() -> int:
    figures = current_target().figures
    return int(figures["hbm.capacity"]) if "hbm.capacity" in figures else _MEMORY_BYTES


def _properties(device: Any = None) -> SimpleNamespace:
    target = current_target()
    known = properties(target)
    return SimpleNamespace(
        name=target.figures.name,
        major=_CAPABILITY[0],
        minor=_CAPABILITY[1],
        total_memory=_memory_bytes(),
        multi_processor_count=known["multiprocessor_count"],
        max_threads_per_multi_processor=known["max_threads_per_sm"],
        warp_size=known["warpSize"],
        shared_memory_per_block=known["max_shared_mem"],
        shared_memory_per_block_optin=known["max_shared_mem"],
        shared_memory_per_multiprocessor=known["max_shared_mem"],
        cube_core_num=known["num_aicore"],
        vector_core_num=known["num_vectorcore"],
    )


def _functions(torch: Any) -> dict[str, Callable[..., Any]]:
    def giving(answer: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: answer

    def device_limit(device: Any = None) -> dict[str, int]:
        return {key: value for key, value in vars(_properties()).items() if key.endswith("_core_num")}

    return {
        **dict.fromkeys(_WITHOUT_EFFECT, giving(None)),
        "is_bf16_supported": giving(True),
        **dict.fromkeys(
            ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), giving(0)
        ),
        "current_device": giving(0),
        "get_rng_state": lambda device=None: torch.default_generator.get_state(),
        "set_rng_state": lambda state, device=None: torch.default_generator.set_state(state),
        **dict.fromkeys(("current_stream", "default_stream"), Stream),
        **dict.fromkeys(("stream", "set_stream"), _choose_stream),
        **dict.fromkeys(("manual_seed", "manual_seed_all"), torch.default_generator.manual_seed),
        "is_current_stream_capturing": giving(False),
        "mem_get_info": lambda device=None: (_memory_bytes(), _memory_bytes()),
        "get_device_capability": giving(_CAPABILITY),
        "get_device_name": lambda device=None: _properties().name,
        "get_device_properties": _properties,
        "get_device_limit": device_limit,
    }


def _eagerly(model: Any = None, **options: Any) -> Any:
    """`torch.compile`, whose code would be for the host."""
    return _eagerly if model is None else model


def patch(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    before = vars(owner).get(name, _MISSING)
    undo.callback(partial(delattr, owner, name) if before is _MISSING else partial(setattr, owner, name, before))
    setattr(owner, name, value)


def cuda_means_npu() -> bool:
    """Importing this module of torch_npu makes `torch.cuda` another name for `torch.npu`."""
    return "torch_npu.contrib.transfer_to_npu" in sys.modules


def _presence(kind: str) -> dict[str, Callable[..., Any]]:
    """The other kind of device works when it is named, but is not found by code that asks for it."""
    native = device_type(current_target())

    def is_present() -> bool:
        return kind == native or (kind == "cuda" and cuda_means_npu())

    return {"is_available": is_present, "is_initialized": is_present, "device_count": lambda: int(is_present())}


def adapt(torch: Any, undo: ExitStack, asked_by_torch: Callable[[], bool]) -> None:
    def for_scripts(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: (theirs if asked_by_torch() else ours)(*args, **kwargs)

    target, functions = current_target(), _functions(torch)
    native = device_type(target)
    marks = dict.fromkeys(("range_push", "range_pop", "mark"), functions["init"])
    accelerator = {
        "current_accelerator": lambda check_available=False: torch_device(),
        **dict.fromkeys(("current_device_index", "current_device_idx"), functions["current_device"]),
        **dict.fromkeys(("set_device_index", "set_device_idx"), functions["set_device"]),
        "device_index": Stream,
    }
    for owner, table in (
        (torch.cuda, functions | _presence("cuda")),
        (torch.accelerator, functions | _presence(native) | accelerator),
        (torch.cuda.nvtx, marks),
    ):
        for name, function in table.items():
            if hasattr(owner, name):
                patch(undo, owner, name, for_scripts(function, getattr(owner, name)))
    for name, replacement in _CLASSES.items():
        patch(undo, torch.cuda, name, type(name, (replacement,), {}))
    patch(undo, torch.cuda, "default_generators", (DeviceGenerator(torch),))
    if native == "npu":
        add_npu(torch, undo)
    if target.figures.machine == "iluvatar":
        patch(undo, torch, "corex", True)  # the mark of Iluvatar's build of torch, by which FlagGems knows it

    def device_module(device: Any = None) -> Any:
        return torch.cpu if str(device) == "cpu" else getattr(torch, native)

    patch(undo, torch, "get_device_module", for_scripts(device_module, torch.get_device_module))
    patch(undo, torch, "compile", _eagerly)
    # Torch's compiler, which its optimisers import, would take our `triton` for the real one.
    patch(undo, import_module("torch.utils._triton"), "has_triton_package", lambda: False)


def add_npu(torch: Any, undo: ExitStack) -> None:
    def module(name: str, **contents: Any) -> ModuleType:
        made = ModuleType(name)
        vars(made).update(contents, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))
        undo.callback(sys.modules.update, {name: sys.modules[name]} if name in sys.modules else {})
        undo.callback(sys.modules.pop, name, None)
        sys.modules[name] = made
        return made

    functions, settings = _functions(torch) | _presence("npu"), SimpleNamespace
    amp: dict[str, Any] = {
        name: partial(getattr(torch.amp, name), device_type="npu") for name in ("custom_fwd", "custom_bwd")
    }
    amp["autocast"] = lambda enabled=True, dtype=None, **options: torch.autocast("npu", dtype, enabled, **options)
    options = {name: settings(allow_hf32=False) for name in ("matmul", "conv")}
    options |= {
        "config": settings(),
        "amp": settings(**amp),
        **dict.fromkeys(("utils", "random"), settings(**functions)),
    }
    npu = module("torch.npu", **functions, **_CLASSES, **options, default_generators=(DeviceGenerator(torch),))
    patch(undo, torch, "npu", npu)
    profiler = module("torch_npu.profiler", __getattr__=_Inert().__getattr__)
    version = str(torch.__version__).partition("+")[0]
    module(
        "torch_npu", npu=npu, contrib=module("torch_npu.contrib"), profiler=profiler, __version__=version, **OPERATORS
    )
    module("torch_npu.npu", **{name: value for name, value in vars(npu).items() if not name.startswith("__")})
