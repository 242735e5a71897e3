"""Puts our `triton` in `sys.modules` while host code runs, and takes it out again."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tiletick.frontends.triton import jit
from tiletick.frontends.triton.host import autotune, descriptors, device, testing
from tiletick.frontends.triton.host.torch_hook import torch_on_the_simulator
from tiletick.frontends.triton.language import MODULES
from tiletick.frontends.triton.language import errors as language_errors
from tiletick.frontends.triton.launching import CompiledKernel
from tiletick.frontends.triton.session import Session, active

VERSION = "3.5.0"
"""The Triton release whose interface is served."""


def cdiv(x: int, y: int) -> int:
    return (x + y - 1) // y


def next_power_of_2(n: int) -> int:
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0


def set_allocator(allocator: Any) -> None:
    """Descriptors need no scratch memory here."""


def _take(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def _host_modules() -> dict[str, Mapping[str, Any]]:
    compiling = _take(jit, "jit JITFunction constexpr_function")
    tuning = _take(autotune, "Autotuner Config Heuristics OutOfResources autotune heuristics")
    wrapping = _take(descriptors, "TensorWrapper reinterpret")
    errors = _take(language_errors, "CompilationError CompileTimeAssertionFailure UnsupportedLanguageConstruct")
    errors["OutOfResources"] = autotune.OutOfResources
    runtime = {**compiling, **tuning, **wrapping, "KernelInterface": autotune.KernelInterface}
    helpers = {"cdiv": cdiv, "next_power_of_2": next_power_of_2, "set_allocator": set_allocator}
    driver = device.Driver()
    return {
        "triton": {**runtime, **errors, **helpers, "__version__": VERSION},
        "triton.backends": {},
        "triton.backends.ascend": {},
        "triton.backends.ascend.runtime": {},
        "triton.backends.ascend.testing": _take(testing, "do_bench_npu"),
        "triton.backends.compiler": _take(device, "GPUTarget"),
        "triton.compiler": {**errors, "CompiledKernel": CompiledKernel},
        "triton.compiler.errors": errors,
        "triton.runtime": runtime,
        "triton.runtime.autotuner": tuning,
        # Scripts take `driver` both for this module and for the object in it.
        "triton.runtime.driver": {"driver": driver, "active": driver},
        "triton.runtime.errors": errors,
        "triton.runtime.jit": runtime,
        "triton.testing": _take(testing, "Benchmark assert_close do_bench do_bench_cudagraph do_bench_npu perf_report"),
        "triton.tools": {},
        "triton.tools.tensor_descriptor": _take(descriptors, "TensorDescriptor"),
    }


def _package() -> dict[str, ModuleType]:
    modules: dict[str, ModuleType] = dict(MODULES)
    for name, contents in _host_modules().items():
        modules[name] = ModuleType(name)
        vars(modules[name]).update(contents)
    for name in list(modules):
        while "." in name:
            parent, _, child = name.rpartition(".")
            vars(modules.setdefault(parent, ModuleType(parent))).setdefault(child, modules[name])
            name = parent
    for name, module in modules.items():
        # An empty path keeps an installed Triton's submodules out.
        vars(module).setdefault("__path__", [])
        module.__spec__ = module.__spec__ or ModuleSpec(name, None, is_package=True)
    return modules


def is_served(name: str) -> bool:
    return name.partition(".")[0] == "triton"


@contextmanager
def serving(session: Session) -> Iterator[None]:
    displaced = {name: sys.modules.pop(name) for name in list(sys.modules) if is_served(name)}
    sys.modules.update(_package())
    try:
        with active(session), torch_on_the_simulator():
            yield
    finally:
        for name in list(filter(is_served, sys.modules)):
            del sys.modules[name]
        sys.modules.update(displaced)
