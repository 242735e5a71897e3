"""Puts our `triton` in `sys.modules` while host code runs, and takes it out again."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from tiletick.frontends.triton import jit
from tiletick.frontends.triton.host import autotune, descriptors, device, testing
from tiletick.frontends.triton.host.torch_hook import torch_on_the_simulator
from tiletick.frontends.triton.language import MODULES
from tiletick.frontends.triton.language import errors as language_errors
from tiletick.frontends.triton.language.context import take
from tiletick.frontends.triton.launching import CompiledKernel
from tiletick.frontends.triton.session import Session, active

VERSION = "3.5.0"
"""The Triton release whose interface is served."""
_NO_COMPILER = "Triton's own compiler, caches and profiler are not here"


def cdiv(x: int, y: int) -> int:
    return (x + y - 1) // y


def next_power_of_2(n: int) -> int:
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0


def set_allocator(allocator: Any) -> None:
    """Descriptors need no scratch memory here."""


def _compiler_internals() -> dict[str, Mapping[str, Any]]:
    """Test suites import these at the top of files whose other tests can run."""
    names = "_C _C.libtriton _C.libtriton.ascend backends.ascend.compiler compiler.code_generator profiler"
    names += " profiler.viewer runtime.cache"
    modules = [f"triton.{name}" for name in names.split()]
    return {name: {"__getattr__": language_errors.refusing(name, _NO_COMPILER)} for name in modules}


def _knobs() -> dict[str, Any]:
    """Settings that scripts read or switch. None of them changes anything here."""
    return {
        "autotuning": SimpleNamespace(print=False, cache=False),
        "compilation": SimpleNamespace(always_compile=False),
        "language": SimpleNamespace(fp32_default=None, default_fp_fusion=True),
        "runtime": SimpleNamespace(interpret=False, debug=False),
    }


def _host_modules() -> dict[str, Mapping[str, Any]]:
    compiling = take(jit, "jit JITFunction MockTensor constexpr_function")
    compiling |= {"JITCallable": jit.JITFunction, "KernelParam": jit.Parameter}
    tuning = take(autotune, "Autotuner Config Heuristics OutOfResources autotune heuristics")
    wrapping = take(descriptors, "TensorWrapper reinterpret")
    errors = take(language_errors, "CompilationError CompileTimeAssertionFailure UnsupportedLanguageConstruct")
    errors |= dict.fromkeys(("InterpreterError", "MLIRCompilationError", "TritonError"), errors["CompilationError"])
    errors["OutOfResources"] = autotune.OutOfResources
    runtime = {**compiling, **tuning, **wrapping, **errors, "KernelInterface": autotune.KernelInterface}
    helpers = {"cdiv": cdiv, "next_power_of_2": next_power_of_2, "set_allocator": set_allocator}
    compiler = {name: language_errors.refusal(f"triton.{name}", _NO_COMPILER) for name in ("ASTSource", "compile")}
    compiler |= {**errors, "CompiledKernel": CompiledKernel}
    driver = device.Driver()
    return {
        **_compiler_internals(),
        "triton": {**runtime, **helpers, "compile": compiler["compile"], "__version__": VERSION},
        "triton.backends.ascend.runtime": {},
        "triton.backends.ascend.runtime.autotuner": tuning,
        "triton.backends.ascend.testing": take(testing, "do_bench_npu"),
        "triton.backends.ascend.utils": {"get_ascend_arch_from_env": driver.get_arch},
        "triton.backends.compiler": take(device, "GPUTarget"),
        "triton.compiler": compiler,
        "triton.compiler.compiler": compiler,
        "triton.compiler.errors": errors,
        "triton.errors": errors,
        "triton.knobs": _knobs(),
        "triton.runtime": {name: each for name, each in runtime.items() if name != "jit"},
        "triton.runtime._allocation": {"NullAllocator": object, "set_allocator": set_allocator},
        "triton.runtime.autotuner": tuning,
        # Scripts take `driver` both for this module and for the object in it.
        "triton.runtime.driver": {"driver": driver, "active": driver},
        "triton.runtime.errors": errors,
        "triton.runtime.jit": runtime,
        "triton.runtime.libentry": {"libentry": autotune.libentry, "libtuner": autotune.autotune},
        "triton.testing": take(testing, "Benchmark assert_close do_bench do_bench_cudagraph do_bench_npu perf_report"),
        "triton.tools.get_ascend_devices": {"is_compile_on_910_95": False},
        "triton.tools.tensor_descriptor": take(descriptors, "TensorDescriptor"),
    }


def package() -> dict[str, ModuleType]:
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
    sys.modules.update(package())
    try:
        with active(session), torch_on_the_simulator():
            yield
    finally:
        for name in list(filter(is_served, sys.modules)):
            del sys.modules[name]
        sys.modules.update(displaced)
