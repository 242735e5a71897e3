"""The Python modules of CANN, Ascend's toolkit, as far as libraries ask them about the chip."""

from collections.abc import Mapping
from typing import Any

from tiletick.frontends.python.device import current_target, properties
from tiletick.sim.io.source import InputError

_PLATFORM_MODULES = ("tbe.common.platform", "tbe.common.platform.platform_info", "asc_op_compile_base.common.platform")


def get_soc_spec(key: str) -> int | str:
    target = current_target()
    specs: dict[str, int | str] = {
        **{f"{space.name}_SIZE": space.capacity for space in target.hardware.spaces if space.capacity},
        "L2_SIZE": int(target.figures["l2.capacity"]),
        **dict.fromkeys(("CORE_NUM", "CUBE_CORE_CNT"), properties(target)["num_aicore"]),
        "VECTOR_CORE_CNT": properties(target)["num_vectorcore"],
        "FULL_SOC_VERSION": target.figures.name,
    }
    if key not in specs:
        raise InputError(f"`get_soc_spec({key!r})` is not supported; it knows {', '.join(specs)}")
    return specs[key]


def set_current_compile_soc_info(*chip: Any, **options: Any) -> None:
    """There is only the target."""


def modules() -> dict[str, Mapping[str, Any]]:
    platform = {"get_soc_spec": get_soc_spec, "set_current_compile_soc_info": set_current_compile_soc_info}
    return {
        **dict.fromkeys(_PLATFORM_MODULES, platform),
        "acl": {"get_soc_name": lambda: current_target().figures.name},
    }
