"""The launch options that steer the lowering."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tiletick.sim.io.source import InputError
from tiletick.sim.tile.program import count_option

MAX_SLOTS = 4
_AUTOSYNC_MODES = ("graph", "barrier_all", "off")


class Options(NamedTuple):
    multibuffer: bool = True
    num_stages: int = 2
    """Slots for what a loop loads and stores."""
    unit_flag: bool = False
    autosync: str = "graph"
    sub_tiling: bool = True
    pipeline_depth: int = 4
    """How many iterations one kind of core may run ahead of the other."""
    all_blocks_parallel: bool = False
    """Lifts the limit on the size of a grid that is not folded."""
    inter_no_alias: bool = False
    """The author's promise that the iterations of a loop write no global bytes that others use."""
    fold_grid: bool = True
    """If not, each program is a block and z varies fastest, as in Triton-Ascend 3.2."""
    one_slot_in: frozenset[str] = frozenset({"L0C"})
    """The memories that are multi-buffered only on a hint."""
    multibuffer_mixed_ub: bool = False
    """The vendor's compiler does not multi-buffer UB in a kernel that uses both kinds of core."""


def read_options(given: Mapping[str, Any]) -> Options:
    """Options meant for other targets are ignored. Where Triton-Ascend has a name for one, that name is used."""
    given = {name: value for name, value in given.items() if value is not None}
    autosync = _choice(
        given, "autosync", _AUTOSYNC_MODES, "barrier_all" if given.get("inject_barrier_all") else "graph"
    )
    limit = _choice(given, "limit_auto_multi_buffer_of_local_buffer", ("no-l0c", "no-limit"), "no-l0c")
    stages = _count(given, "num_stages", 2)
    multibuffer = _switch(given, "multibuffer", True) and stages != 1
    return Options(
        multibuffer,
        max(stages, 2),
        _switch(given, "unit_flag", False),
        autosync,
        _switch(given, "enable_auto_bind_sub_block", True),
        max(_count(given, "set_workspace_multibuffer", 4), 1) if multibuffer else 1,
        _switch(given, "all_blocks_parallel", False),
        _switch(given, "inter_no_alias", False),
        _switch(given, "fold_grid", True),
        frozenset({"L0C"} if limit == "no-l0c" else ()),
        _switch(given, "multibuffer_mixed_ub", False),
    )


def _choice(given: Mapping[str, Any], name: str, choices: tuple[str, ...], default: str) -> str:
    value = given.get(name, default)
    if value not in choices:
        raise InputError(f"the option `{name}` is one of {', '.join(choices)}, not {value!r}")
    return str(value)


def _switch(given: Mapping[str, Any], name: str, default: bool) -> bool:
    value = given.get(name, default)
    if value not in (True, False):
        raise InputError(f"the option `{name}` is true or false, not {value!r}")
    return bool(value)


def _count(given: Mapping[str, Any], name: str, default: int) -> int:
    return min(count_option(given, name, default), MAX_SLOTS)
