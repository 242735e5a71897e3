"""What an input lets a sweep turn: its constants, its scalar arguments and its launch."""

import ast
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import prod
from typing import Any

from tiletick.frontends.hivm.signature import GRID, Signature
from tiletick.frontends.hivm.workloads import KernelWorkload
from tiletick.kit.workloads import BuiltWorkload
from tiletick.sim.io.launch_file import BufferSpec, LaunchFile
from tiletick.sim.protocols import Request, Workload


@dataclass
class Knobs:
    """Each table holds what the input gives. A name that it gives no value has `...`."""

    launch: dict[str, Any] = field(default_factory=dict)
    """The launch file, with its arrays' paths made absolute."""
    constants: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    shapes: dict[str, int] = field(default_factory=dict)
    """Such as `x.size` and `x.shape[0]`."""
    keys: dict[str, str] = field(default_factory=dict)
    """The launch file's key for each name."""
    takes_grid: bool = False
    takes_options: bool = False


def knobs_of(request: Request, workload: Workload) -> Knobs:
    file = request.launch
    knobs = Knobs(_launch(file) if file else {}, takes_grid=file is not None)
    arguments: Mapping[str, Any] = file.arguments if file else {}
    if isinstance(built := getattr(workload, "inner", None), BuiltWorkload):
        arguments = {name: value for name, value in built.arguments.items() if value is not None}
        knobs.launch = {"args": {}, **knobs.launch, "grid": list(built.grid), "options": dict(built.options)}
        knobs.keys = {name: name for name in built.arguments}
        knobs.takes_grid = knobs.takes_options = True
    elif isinstance(workload, KernelWorkload):
        _add_hivm(knobs, workload, file)
    elif file and request.name.lower().endswith(".py"):
        _add_triton(knobs, request, file, workload.label)
    elif file:
        knobs.keys = {key: key for key in file.arguments}
    for name, key in knobs.keys.items():
        value = arguments.get(key, ...)
        if isinstance(value, BufferSpec):
            knobs.shapes[f"{name}.size"] = prod(value.shape)
            knobs.shapes |= {f"{name}.shape[{axis}]": size for axis, size in enumerate(value.shape)}
        else:
            knobs.arguments.setdefault(name, value)
    return knobs


def _launch(file: LaunchFile) -> dict[str, Any]:
    launch: dict[str, Any] = json.loads(file.text)
    written = launch.get("args", {})
    launch["args"] = {str(n): each for n, each in enumerate(written)} if isinstance(written, list) else written
    for key, spec in file.arguments.items():
        if isinstance(spec, BufferSpec) and spec.file:
            launch["args"][key]["file"] = os.path.abspath(spec.file)
    return launch


def _add_hivm(knobs: Knobs, workload: KernelWorkload, file: LaunchFile | None) -> None:
    signature = Signature(workload.source, file)
    given = signature.given()
    knobs.takes_grid = True
    for parameter, value in zip(signature.parameters, workload.translation.parameters):
        stated = given.get(parameter.position)
        if file and stated and parameter.implicit in GRID and stated.value == file.grid[GRID.index(parameter.implicit)]:
            del knobs.launch["args"][stated.key]  # left out, it follows the grid
        elif not parameter.implicit and (stated or value.space is None):
            knobs.keys |= dict.fromkeys(parameter.spellings, stated.key if stated else str(parameter.position))


def _add_triton(knobs: Knobs, request: Request, file: LaunchFile, kernel: str) -> None:
    """From the syntax tree, so that the user's code runs only in the workers."""
    from tiletick.frontends.triton.lone_kernel import declared_constexprs
    from tiletick.frontends.triton.script import read_python

    _, tree = read_python(request)
    stated = file.extra.get("constexpr", declared_constexprs(tree))
    stated = stated if isinstance(stated, dict) else {}
    function = next((n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and n.name == kernel), None)
    parameters = function.args.args if function else []
    defaults = {}
    for parameter, default in zip(parameters[::-1], function.args.defaults[::-1] if function else ()):
        with suppress(ValueError, TypeError):
            defaults[parameter.arg] = ast.literal_eval(default)
    constant = [each.arg for each in parameters if each.annotation and "constexpr" in ast.unparse(each.annotation)]
    runtime = [each.arg for each in parameters if each.arg not in constant]
    names = file.extra.get("names")
    if not isinstance(names, dict):
        all_given = set(file.arguments) == set(map(str, range(len(runtime))))
        listed = names if isinstance(names, list) else runtime if all_given else [each.arg for each in parameters]
        names = {str(position): name for position, name in enumerate(listed)}
    keys = {str(names.get(key, key)): key for key in file.arguments}
    stated = stated | {name: knobs.launch["args"].pop(keys[name]) for name in constant if name in keys}
    knobs.launch["constexpr"] = stated
    knobs.constants = {name: defaults.get(name, ...) for name in constant} | stated
    knobs.keys = {name: keys.get(name, name) for name in runtime} if function else keys
    knobs.arguments = {name: defaults[name] for name in runtime if name in defaults and name not in keys}
    knobs.takes_options = True
