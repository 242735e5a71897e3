"""The language's modules, under the names that kernels import. What few kernels use is loaded when first asked for."""

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

from tiletick.frontends.triton.language import (
    arithmetic,
    directives,
    elementary,
    matrices,
    memory,
    reductions,
    shapes,
    types,
    values,
)
from tiletick.frontends.triton.language.context import public, take
from tiletick.frontends.triton.language.errors import refusal

Names = dict[str, Any]


def _part(name: str) -> Any:
    return import_module(f"{__package__}.{name}")


def _refused(prefix: str, names: str, why: str = "") -> Names:
    return {name: refusal(f"{prefix}.{name}", why) for name in names.split()}


def _current_target() -> Any:
    return sys.modules["triton"].runtime.driver.active.get_current_target()


_FUNCTIONS = public(arithmetic, directives, elementary, matrices, memory, reductions, shapes)
_CORE = {
    **_FUNCTIONS,
    **types.TYPES,
    **take(types, "PropagateNan block_type const constexpr constexpr_function dtype get_int_dtype pointer_type"),
    **take(values, "tensor to_tensor"),
    **dict.fromkeys(("_unwrap_if_constexpr", "_constexpr_to_value"), types.bare),
    "str_to_ty": types.str_to_ty,
    "tuple": tuple,
    "slice": slice,
    "pi32_t": types.pointer_type(types.int32),
    "CONSTEXPR_0": types.constexpr(0),
    "TRITON_MAX_TENSOR_NUMEL": types.MAX_TENSOR_ELEMENTS,
    "_log2": lambda size: int(size).bit_length() - 1,
    "must_use_result": lambda function, message=None: function,
}


@cache
def _rest_of_core() -> Names:
    windows, aggregates = _part("windows"), _part("aggregates")
    return {
        **_ascend(),  # release 3.2.0 of Triton-Ascend has them here
        **public(_part("philox"), windows),
        **_refused("tl", "inline_asm_elementwise extern_elementwise", "no machine's own assembly is simulated"),
        **_refused("tl", "_experimental_descriptor_load _experimental_descriptor_store", "use a tensor descriptor"),
        **_refused("tl", "constexpr_type function_type nv_tma_desc_type tensor_descriptor_type tuple_type"),
        # Libraries define such functions for other machines, and need not call them.
        **dict.fromkeys(("builtin", "extern"), lambda function: refusal(function.__name__, "it builds Triton's IR")),
        "aggregate_replace": aggregates.aggregate_replace,
        "_aggregate": aggregates.aggregate,
        "_experimental_make_tensor_descriptor": windows.make_tensor_descriptor,
    }


@cache
def _ascend() -> Names:
    newer = "fixpipe copy copy_from_ub_to_l1 custom register_custom_op debug_barrier MODE SYNC_IN_VF IteratorType"
    newer += " FixpipeDMAMode FixpipeDualDstMode FixpipePreQuantMode FixpipePreReluMode"
    return {
        **public(_part("ascend")),
        **take(_libdevice_module(), "atan2 finitef isfinited"),
        **{name: _FUNCTIONS[name] for name in ("cast", "flip", "gather", "sort")},
        **_refused("extension", newer, "it needs a chip newer than the 910B"),
    }


def _libdevice_module() -> ModuleType:
    return MODULES["triton.language.extra.libdevice"]


def _libdevice() -> Names:
    return {**_part("libdevice").FUNCTIONS, **_part("ascend").IN_LIBDEVICE, "flip": shapes.flip}


def _math() -> Names:
    return {**_libdevice(), "cdiv": arithmetic.cdiv, "max": arithmetic.maximum, "min": arithmetic.minimum}


def _cuda() -> Names:
    # Launches never overlap, so one has nothing to wait for.
    idle = dict.fromkeys(("gdc_wait", "gdc_launch_dependents"), lambda: None)
    return idle | _refused("tl.extra.cuda", "globaltimer smid num_threads num_warps")


def _target_info() -> Names:
    # No simulated machine is NVIDIA's or AMD's.
    never = dict.fromkeys(("is_hip", "is_hip_cdna3", "is_hip_cdna4", "cuda_capability_geq"), lambda *version: False)
    return never | {"current_target": _current_target, "is_cuda": lambda: _current_target().backend == "cuda"}


def _tle() -> Names:
    distributed = _refused("tle", "device_mesh remote shard_id distributed_barrier", "one device is simulated")
    return public(_part("tle")) | distributed


def _gpu() -> Names:
    newer = _refused("tle.gpu", "alloc_barrier alloc_barriers barrier_arrive barrier_wait wgmma set_layout")
    return {**public(_part("tle_gpu")), **newer, "range": directives.range_}


def _buffers() -> Names:
    dsa = _part("dsa")
    return take(dsa, "buffer subview to_buffer to_tensor") | {"alloc": dsa.alloc_by_type, "address_space": dsa.Space}


_MAKERS = ("", ".cuda", ".hip", ".corex", ".ascend", ".cann")
_CORES = [f"triton.language{part}" for part in ("", ".core", ".standard")]
_CONTENTS: dict[str, Callable[[], Names]] = {
    **dict.fromkeys(_CORES, _rest_of_core),
    **{f"triton.language.extra{maker}": dict for maker in _MAKERS},
    **{f"triton.language.extra{maker}.libdevice": _libdevice for maker in _MAKERS},
    "triton.language.math": _math,
    "triton.language.random": lambda: public(_part("philox")),
    "triton.language.target_info": _target_info,
    "triton.language.extra.cuda": _cuda,
    "triton.language.extra.cann.extension": _ascend,
    "triton.extension.buffer.language": _buffers,
    "triton.experimental": dict,
}
for _root in ("triton.experimental.tle", "triton.experimental.tle.language"):
    _CONTENTS |= {
        _root: _tle,
        **{f"{_root}.gpu{part}": _gpu for part in ("", ".types", ".core")},
        f"{_root}.dsa": lambda: public(_part("dsa")),
        f"{_root}.dsa.ascend": lambda: _ascend() | dict(_part("dsa").Space.__members__),
    }


def _find(module: ModuleType, name: str) -> Any:
    names = vars(module)
    if name == "__all__" or not name.startswith("__"):
        names.update(_CONTENTS[module.__name__]() | names)
        names["__all__"] = [each for each in names if not each.startswith("_")]
    if name not in names:
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}", name=name, obj=module)
    return names[name]


def _modules() -> dict[str, ModuleType]:
    modules = {name: ModuleType(name) for name in _CONTENTS}
    for name, module in modules.items():
        vars(module).update(_CORE if name in _CORES else {}, __path__=[], __getattr__=partial(_find, module))
        parent, _, child = name.rpartition(".")
        if parent in modules:
            setattr(modules[parent], child, module)
    return modules


def _rare_method(x: values.tensor, name: str) -> Any:
    method = None if name.startswith("_") else (_rest_of_core() | public(_part("tle"))).get(name)
    if method is None or isinstance(method, type):
        raise AttributeError(f"a tensor has no attribute `{name}`")
    return partial(method, x)


_METHODS = {
    **{name: function for name, function in _FUNCTIONS.items() if not isinstance(function, type)},
    **arithmetic.OPERATORS,
    "__getattr__": _rare_method,
    "__getitem__": shapes.subscript,
    "T": property(shapes.trans),
    "item": lambda x: shapes.reshape(x, ()),
    # Not the same function as `cast`, which takes fewer types in Triton-Ascend.
    "to": lambda x, *args, **kwargs: arithmetic.cast(x, *args, **kwargs),
}
for _name, _method in _METHODS.items():
    setattr(values.tensor, _name, _method)

MODULES = _modules()
