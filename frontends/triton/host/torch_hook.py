"""Adapts torch when host code imports it, and not before: importing it takes seconds."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Hook(Loader):
    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo
        self._spec: ModuleSpec
        self._loader: Loader

    def adapt(self) -> None:
        from tiletick.frontends.triton.host.torch_devices import adapt

        adapt(sys.modules["torch"], self._undo)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "torch_npu":
            return ModuleSpec(name, _NpuLoader(), is_package=True)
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


class _NpuLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        """Adapting torch puts the stand-in for torch_npu in `sys.modules`, where the import then finds it."""
        import_module("torch")


@contextmanager
def torch_on_the_simulator() -> Iterator[None]:
    with ExitStack() as undo:
        hook = _Hook(undo)
        if sys.modules.get("torch"):
            hook.adapt()
        else:
            sys.meta_path.insert(0, hook)
            undo.callback(sys.meta_path.remove, hook)
            undo.callback(sys.modules.pop, "torch_npu", None)
        yield
