"""A kernel's parameters: their names, and which of them the runtime supplies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.mlir.syntax import tree
from tiletick.sim.io.launch_file import BufferSpec, LaunchFile
from tiletick.sim.io.signature import GRID, Given, Parameter, Signature, given_in, gives_first, names_in

FFTS, LOCK, WORKSPACE = "ffts_base_address", "sync_block_lock", "workspace"
TILING = "tiling_struct"
_TRITON_ATTRIBUTES = ("WorkspaceArgIdx", "SyncBlockLockArgIdx", "parallel_mode", "mix_mode", "global_kernel")


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelParameter(Parameter):
    """`implicit` is FFTS, LOCK, WORKSPACE, TILING or one of GRID."""

    declared: tree.Value

    def __str__(self) -> str:
        known = self.name != f"arg{self.position}"
        return f"argument {self.position} ({f'{self.name}: ' if known else ''}{self.declared.type})"


class KernelSignature(Signature[KernelParameter]):
    signless = True

    def __init__(self, source: KernelSource, launch: LaunchFile | None) -> None:
        self._launch = launch
        declared = [values[0] for values in source.parameters]
        implicit, names = _implicit(source, declared), names_in(launch)
        parameters = []
        for position, value in enumerate(declared):
            written, kind = value.name.removeprefix("%"), implicit.get(position)
            name = names.get(str(position)) or kind or written
            parameter = KernelParameter(
                position=position,
                name=name,
                spellings=(str(position), name, written, f"arg{position}", kind or name),
                is_buffer=isinstance(value.type, tree.ShapedType),
                implicit=kind,
                declared=value,
            )
            parameters.append(parameter)
        super().__init__(f"@{source.name}", parameters)

    def find(self, key: str) -> KernelParameter | None:
        return super().find(key.removeprefix("%"))

    def unknown(self, key: str) -> str:
        listed = ", ".join(f"{p.position} ({p.name})" for p in self.parameters) or "none"
        hint = '. To use other names, add "names": {"3": "x", ...}'
        is_launch_key = self._launch and key in self._launch.arguments and not key.isdigit()
        return f"{self.kernel} has no argument {key!r}; its arguments are {listed}{hint if is_launch_key else ''}"

    def may_be_original_grid(self, parameters: Sequence[KernelParameter]) -> bool:
        """Whether they are two integers just before the grid, which is how a merged kernel takes the user's grid."""
        before_grid = self.parameters[-5:-3] if self.parameters[-1].implicit in GRID else []
        return list(parameters) == before_grid and [each.declared.type for each in before_grid] == ["i32"] * 2

    def given(self) -> dict[int, Given]:
        """The launch file's arguments, by position."""
        arguments = given_in(self._launch)
        own = [parameter for parameter in self.parameters if not parameter.implicit]
        if self._launch and own and self.parameters[0].implicit and gives_first(self._launch, len(own)):
            # Just as many as the user's kernel declares, from 0: the implicit ones were left out of the count too.
            pairs = [(own[int(given.key)], given) for given in arguments]
            if all(parameter.is_buffer == isinstance(given.value, BufferSpec) for parameter, given in pairs):
                return {parameter.position: given for parameter, given in pairs}
        return self.match(arguments, unique=True)


def _implicit(source: KernelSource, declared: Sequence[tree.Value]) -> dict[int, str]:
    """What the runtime passes, by position."""
    entry = source.entries[0]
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
    return implicit
