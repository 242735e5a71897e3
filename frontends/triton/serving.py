"""Our `triton` package, as host code finds it."""

import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from tiletick.frontends.python import distributions
from tiletick.frontends.python.device import device_type
from tiletick.frontends.python.script import Script
from tiletick.frontends.python.serving import as_packages, serving
from tiletick.frontends.triton import descriptors, jit, launching
from tiletick.frontends.triton.ascend_rules.options import options_class
from tiletick.frontends.triton.choosing import one_route_for_sweep, route_for
from tiletick.frontends.triton.host import autotune, device, testing
from tiletick.frontends.triton.language import MODULES
from tiletick.frontends.triton.language import errors as language_errors
from tiletick.frontends.triton.language.context import take
from tiletick.frontends.triton.launching import CompiledKernel
from tiletick.frontends.triton.session import Session
from tiletick.sim.protocols import Request

VERSION = "3.5.0"
"""The Triton release whose interface is served."""
ASCEND_VERSION = "3.6.0"
"""The Triton-Ascend release whose rules our own lowering follows."""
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
    contents = {name: {"__getattr__": language_errors.refusing(name, _NO_COMPILER)} for name in modules}
    # Libraries look here for the launch options that they may pass.
    contents["triton.backends.ascend.compiler"]["NPUOptions"] = options_class()
    return {**contents}


def _knobs() -> dict[str, Any]:
    """Settings that scripts read or switch. None of them changes anything here."""
    return {
        "autotuning": SimpleNamespace(print=False, cache=False),
        "compilation": SimpleNamespace(always_compile=False),
        "language": SimpleNamespace(fp32_default=None, default_fp_fusion=True),
        "runtime": SimpleNamespace(interpret=False, debug=False),
    }


def _host_modules() -> dict[str, Mapping[str, Any]]:
    compiling = take(jit, "MockTensor constexpr_function") | take(launching, "jit JITFunction")
    compiling |= {"JITCallable": launching.JITFunction, "KernelParam": jit.Parameter}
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
    return as_packages(_host_modules(), MODULES)


def _versions(triton: str, triton_ascend: str | None) -> dict[str, str]:
    versions = {"triton": triton}
    if triton_ascend:
        versions["triton-ascend"] = triton_ascend
        if torch := getattr(sys.modules.get("torch"), "__version__", None):
            versions["torch-npu"] = torch.partition("+")[0]
    return versions


@contextmanager
def serving_triton(session: Session) -> Iterator[Session]:
    is_ascend = device_type(session.runner.target) == "npu"
    release = (session.route.release or ASCEND_VERSION) if is_ascend else None
    version = release.partition(".post")[0] if release else VERSION
    modules = package()
    vars(modules["triton"])["__version__"] = version
    with serving(session, modules), distributions.listed(partial(_versions, version, release)):
        yield session


class TritonScript(Script):
    def __init__(self, request: Request) -> None:
        super().__init__(request, lambda runner: serving_triton(Session(runner, route=route_for(request.options))))

    def sweep_options(self, figures: Collection[str], launch_options: Collection[str]) -> Mapping[str, Any]:
        return one_route_for_sweep(self._request.options, figures, launch_options)
