"""The ggml backend that is modelled, and the host that drives it: every choice that `--backend` can change."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.source import InputError

NEW_OPS = frozenset({"SET", "CUMSUM", "FILL", "DIAG", "TRI", "SOLVE_TRI", "SOFTPLUS"})
"""Before llama.cpp's pull request 21204, these ran on the CPU."""
REWRITES: dict[str, frozenset[str]] = {
    **{op.lower(): frozenset({op}) for op in sorted(NEW_OPS)},
    "glu": frozenset({"SWIGLU", "GEGLU", "GEGLU_ERF"}),
    "l2_norm": frozenset({"L2_NORM"}),
    "get_rows": frozenset({"GET_ROWS"}),
    "cross_entropy_loss": frozenset({"CROSS_ENTROPY_LOSS"}),
    "out_prod": frozenset({"OUT_PROD"}),
    "pad_reflect_1d": frozenset({"PAD_REFLECT_1D"}),
    "count_equal": frozenset({"COUNT_EQUAL"}),
}
"""Each change of that pull request, and the ops that it touches."""

_SWITCH = dict.fromkeys(("on", "after", "true", "1"), True) | dict.fromkeys(("off", "before", "false", "0"), False)
_RATES = ("host_gflops", "host_gb_per_s", "link_gb_per_s", "graph_cache")
_LARGEST = 1e9


@dataclass(frozen=True)
class Backend:
    """docs/ggml.md gives the basis of each figure."""

    cann: bool = True
    """Follow CANN's rules. Otherwise each node is one call of the operator library."""
    rewrites: frozenset[str] = frozenset(REWRITES)
    weight_nz: bool = True
    fusion: bool = False
    acl_graph: bool = True
    prefill_graph: bool = False
    graph_cache: int = 12
    flash_attention: bool = True
    """As llama.cpp's `-fa`. It changes the graph, so it is for GGUF files."""

    launch_us: float = 11.1
    """The host's time to launch, or to capture, one kernel."""
    replay_us: float = 20.0
    """The host's time to start a captured graph."""
    gap_us: float = 1.0
    """The device's pause between two kernels of a stream."""
    transfer_us: float = 15.0
    """The fixed part of a synchronous copy between host and device."""
    link_gb_per_s: float = 20.0
    host_node_us: float = 5.0
    host_gb_per_s: float = 40.0
    host_gflops: float = 200.0

    @classmethod
    def chosen(cls, machine: str, device: str, choices: Mapping[str, Any]) -> "Backend":
        """For a machine and the `device` of a dump, with the user's choices on top."""
        choices = {str(key).strip().lower().replace("-", "_"): value for key, value in choices.items()}
        after = _switch("pr21204", choices.pop("pr21204", device != "cann-pre21204"))
        rewrites = frozenset(name for name in REWRITES if _switch(name, choices.pop(name, after)))
        ascend = machine == "ascend"
        backend = cls(cann=ascend, rewrites=rewrites, weight_nz=ascend, acl_graph=ascend)
        backend = replace(backend, **{key: _setting(key, value) for key, value in choices.items()})
        if (backend.cann or backend.weight_nz) and not ascend:
            raise InputError("CANN and its NZ weights are for Ascend targets only")
        return backend

    def describe(self) -> str:
        if not self.cann:
            return "one library call for each node"
        missing = REWRITES.keys() - self.rewrites
        if len(self.rewrites) < len(missing):
            return "CANN before PR 21204" + (f", with {', '.join(sorted(self.rewrites))}" if self.rewrites else "")
        return "CANN after PR 21204" + (f", without {', '.join(sorted(missing))}" if missing else "")

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "rewrites": sorted(self.rewrites)}


def _switch(key: str, value: Any) -> bool:
    if (state := _SWITCH.get(str(value).strip().lower())) is None:
        raise InputError(f"the backend setting `{key}` must be on or off, not {value!r}")
    return state


def _setting(key: str, value: Any) -> Any:
    kinds = {name: type(default) for name, default in vars(Backend()).items() if name != "rewrites"}
    if key not in kinds:
        known = ["pr21204", *kinds, *REWRITES]
        hint = nearest(key, known) or f"; there are: {', '.join(known)}"
        raise InputError(f"there is no backend setting `{key}`{hint}")
    if kinds[key] is bool:
        return _switch(key, value)
    least = 1 / _LARGEST if key in _RATES else 0
    try:
        if least <= (number := kinds[key](value)) <= _LARGEST:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"the backend setting `{key}` must be a number {'above' if least else 'from'} 0, not {value!r}")
