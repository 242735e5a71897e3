"""Adapts torch when host code imports it, and not before: importing it takes seconds."""

import linecache
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType


class _Hook(Loader):
    def __init__(self, undo: ExitStack, has_npu: bool) -> None:
        self._undo, self._has_npu = undo, has_npu
        self._spec: ModuleSpec
        self._loader: Loader

    def adapt(self) -> None:
        from tiletick.frontends.python.torch.devices import adapt

        adapt(sys.modules["torch"], self._undo)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "torch_npu" and (self._has_npu or _is_unconditional_import()):
            return ModuleSpec(name, _NpuLoader(self._undo), is_package=True)
        if name == "torch_npu.contrib.transfer_to_npu":
            return ModuleSpec(name, _TransferLoader())
        if name != "torch":
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, _Hook))
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            self._spec, self._loader, spec.loader = spec, spec.loader, self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self.adapt()


def _is_unconditional_import() -> bool:
    """A script that is written for an Ascend may be tried on any target. Code that asks for one must not find it."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno) if frame else ""
    return line.startswith(("import ", "from "))


class _NpuLoader(Loader):
    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo

    def exec_module(self, module: ModuleType) -> None:
        """Puts the stand-in for torch_npu in `sys.modules`, where the import then finds it."""
        from tiletick.frontends.python.torch.modules import add_npu

        torch = import_module("torch")
        if sys.modules[module.__name__] is module:  # on an Ascend, adapting torch has just done it
            del sys.modules[module.__name__]
            add_npu(torch, self._undo)


class _TransferLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        """Being in `sys.modules` is all that it does: `torch.cuda` then answers for the NPU."""


@contextmanager
def torch_on_the_simulator(has_npu: bool) -> Iterator[None]:
    with ExitStack() as undo:
        hook = _Hook(undo, has_npu)
        sys.meta_path.insert(0, hook)
        undo.callback(sys.meta_path.remove, hook)
        for name in ("torch_npu", "torch_npu.contrib.transfer_to_npu"):
            undo.callback(sys.modules.pop, name, None)
        if sys.modules.get("torch"):
            hook.adapt()
        yield
