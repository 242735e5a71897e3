"""What an input lets a sweep turn: its constants, its scalar arguments and its launch."""

import json
import os
from dataclasses import dataclass, field
from math import prod
from typing import Any

from tiletick.sim.io.launch_file import BufferSpec, LaunchFile
from tiletick.sim.io.signature import GRID, BoundSignature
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
    if bound := workload.signature:
        _add_parameters(knobs, bound, file)
    elif file:
        for key, value in file.arguments.items():
            _add_argument(knobs, key, key, value)
    return knobs


def _launch(file: LaunchFile) -> dict[str, Any]:
    launch: dict[str, Any] = json.loads(file.text)
    written = launch.get("args", {})
    launch["args"] = {str(n): each for n, each in enumerate(written)} if isinstance(written, list) else written
    for key, spec in file.arguments.items():
        if isinstance(spec, BufferSpec) and spec.file:
            launch["args"][key]["file"] = os.path.abspath(spec.file)
    return launch


def _add_parameters(knobs: Knobs, bound: BoundSignature, file: LaunchFile | None) -> None:
    knobs.takes_grid, knobs.takes_options = True, bound.options is not None
    if bound.grid:
        knobs.launch["grid"] = list(bound.grid)
    if bound.options:
        knobs.launch["options"] = dict(bound.options)
    constants = dict(bound.constants or {})
    extents = dict(zip(GRID, file.grid)) if file else {}
    for parameter in bound.parameters:
        given = bound.given.get(parameter.position)
        if parameter.implicit:
            if given and given.value == extents.get(parameter.implicit):
                del knobs.launch["args"][given.key]  # left out, it follows the grid
        elif parameter.is_constant:
            knobs.constants[parameter.name] = parameter.default
            if given:
                constants[parameter.name] = knobs.launch["args"].pop(given.key)
        elif given or not parameter.is_buffer:
            key, value = (given.key, given.value) if given else (parameter.spellings[0], parameter.default)
            # Positions would only clutter the list of names, where a language has names for all its parameters.
            by_name = parameter.spellings[0] == parameter.name
            for name in [parameter.name] if by_name else parameter.spellings:
                _add_argument(knobs, name, key, value)
    if bound.constants is not None:
        knobs.launch["constexpr"] = constants
        knobs.constants |= constants


def _add_argument(knobs: Knobs, name: str, key: str, value: object) -> None:
    knobs.keys[name] = key
    if isinstance(value, BufferSpec):
        knobs.shapes[f"{name}.size"] = prod(value.shape)
        knobs.shapes |= {f"{name}.shape[{axis}]": size for axis, size in enumerate(value.shape)}
    else:
        knobs.arguments[name] = value
