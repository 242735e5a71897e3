"""Puts stand-ins in `sys.modules` while host code runs, and takes them out again."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tiletick.frontends.python import cann
from tiletick.frontends.python.device import device_type
from tiletick.frontends.python.host import Host, active
from tiletick.frontends.python.torch.hook import torch_on_the_simulator

Contents = Mapping[str, Mapping[str, Any]]
"""What each module holds, by the module's dotted name."""


def as_packages(contents: Contents, made: Mapping[str, ModuleType] = {}) -> dict[str, ModuleType]:
    """New modules with these contents, beside those that are `made` already, and every package above them."""
    modules = dict(made)
    for name, names in contents.items():
        modules[name] = ModuleType(name)
        vars(modules[name]).update(names)
    for name in list(modules):
        while "." in name:
            parent, _, child = name.rpartition(".")
            vars(modules.setdefault(parent, ModuleType(parent))).setdefault(child, modules[name])
            name = parent
    for name, module in modules.items():
        # An empty path keeps the submodules of an installed package of that name out.
        vars(module).setdefault("__path__", [])
        module.__spec__ = module.__spec__ or ModuleSpec(name, None, is_package=True)
    return modules


@contextmanager
def serving(host: Host, modules: Mapping[str, ModuleType]) -> Iterator[None]:
    """Torch gets the target as its device, and on an Ascend CANN's modules are served too."""
    has_npu = device_type(host.runner.target) == "npu"
    if has_npu:
        modules = {**modules, **as_packages(cann.modules())}
    host.served = {name for name in modules if "." not in name}

    def take_out() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if host.serves(name)}

    displaced = take_out()
    sys.modules.update(modules)
    try:
        with active(host), torch_on_the_simulator(has_npu):
            yield
    finally:
        take_out()
        sys.modules.update(displaced)
