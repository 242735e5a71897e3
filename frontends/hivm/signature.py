"""A kernel's parameters: their names, which the runtime supplies, and which key of a launch file means which."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.mlir.syntax import tree
from tiletick.sim.io.launch_file import BufferSpec, LaunchFile
from tiletick.sim.io.source import InputError

FFTS, LOCK, WORKSPACE = "ffts_base_address", "sync_block_lock", "workspace"
TILING = "tiling_struct"
GRID = ("grid_x", "grid_y", "grid_z")
_TRITON_ATTRIBUTES = ("WorkspaceArgIdx", "SyncBlockLockArgIdx", "parallel_mode", "mix_mode", "global_kernel")


class Parameter(NamedTuple):
    position: int
    name: str
    declared: tree.Value
    implicit: str | None
    """What the runtime passes here: FFTS, LOCK, WORKSPACE, TILING or one of GRID."""

    @property
    def spellings(self) -> tuple[str, ...]:
        """In order of precedence."""
        return str(self.position), self.name, self.declared.name[1:], f"arg{self.position}", self.implicit or self.name

    def __str__(self) -> str:
        known = self.name != f"arg{self.position}"
        return f"argument {self.position} ({f'{self.name}: ' if known else ''}{self.declared.type})"


class Given(NamedTuple):
    key: str
    value: BufferSpec | int | float


def _names(launch: LaunchFile | None) -> dict[str, str]:
    names = launch.extra.get("names", {}) if launch else {}
    if launch and not isinstance(names, list | Mapping):
        raise InputError('"names" must be an object from position to name', launch.site("names"))
    pairs = enumerate(names) if isinstance(names, list) else names.items()
    return {str(position): str(name) for position, name in pairs}


class Signature:
    def __init__(self, source: KernelSource, launch: LaunchFile | None) -> None:
        self._kernel, self._launch = source.name, launch
        entry = source.entries[0]
        declared = [values[0] for values in source.parameters]
        tags = entry.attributes.get("arg_attrs")
        kinds = [tag.get("hacc.arg_type") for tag in tags if isinstance(tag, dict)] if isinstance(tags, tuple) else []
        implicit = {position: kind for position, kind in enumerate(kinds) if kind in (FFTS, LOCK, WORKSPACE)}
        # The library's matmul is modelled without its tiling. A kernel that reads the tiling itself must be given it.
        read = [value.type for op in source.operations if op.name == "memref.load" for value in op.group("memref")]
        if not any(isinstance(type, tree.ShapedType) and type.element == "i64" and type.space != "ub" for type in read):
            implicit.update((position, kind) for position, kind in enumerate(kinds) if kind == TILING)
        from_triton = any(key in entry.attributes for key in _TRITON_ATTRIBUTES) or kinds[:3] == [FFTS, LOCK, WORKSPACE]
        if from_triton and [value.type for value in declared[-3:]] == ["i32"] * 3:
            implicit.update(enumerate(GRID, len(declared) - 3))
        names = _names(launch)
        self.parameters = [
            Parameter(
                position,
                names.get(str(position)) or implicit.get(position) or value.name.removeprefix("%"),
                value,
                implicit.get(position),
            )
            for position, value in enumerate(declared)
        ]

    def find(self, key: str) -> Parameter | None:
        """By position, by name, or as the IR spells it."""
        word = key.removeprefix("%")
        for column in zip(*(parameter.spellings for parameter in self.parameters)):
            if word in column:
                return self.parameters[column.index(word)]
        return None

    def may_be_original_grid(self, parameters: Sequence[Parameter]) -> bool:
        """Whether they are two integers just before the grid, which is how a merged kernel takes the user's grid."""
        before_grid = self.parameters[-5:-3] if self.parameters[-1].implicit in GRID else []
        return list(parameters) == before_grid and [each.declared.type for each in before_grid] == ["i32"] * 2

    def unknown(self, key: str) -> str:
        listed = ", ".join(f"{p.position} ({p.name})" for p in self.parameters) or "none"
        return f"@{self._kernel} has no argument {key!r}; its arguments are {listed}"

    def given(self) -> dict[int, Given]:
        """The launch file's arguments, by position."""
        launch = self._launch
        if launch is None:
            return {}
        own = [parameter for parameter in self.parameters if not parameter.implicit]
        if own and self.parameters[0].implicit and set(launch.arguments) == set(map(str, range(len(own)))):
            # Just as many as the user's kernel declares, from 0: the implicit ones were left out of the count too.
            is_buffer = [isinstance(launch.arguments[str(number)], BufferSpec) for number in range(len(own))]
            if is_buffer == [isinstance(p.declared.type, tree.ShapedType) for p in own]:
                return {p.position: Given(str(n), launch.arguments[str(n)]) for n, p in enumerate(own)}
        given: dict[int, Given] = {}
        for key, value in launch.arguments.items():
            parameter = self.find(key)
            if parameter is None:
                hint = "" if key.isdigit() else '. To use other names, add "names": {"3": "x", ...}'
                raise InputError(self.unknown(key) + hint, launch.site(key))
            if parameter.position in given:
                earlier = given[parameter.position].key
                raise InputError(f"{earlier!r} and {key!r} are both {parameter}", launch.site(key))
            given[parameter.position] = Given(key, value)
        return given
