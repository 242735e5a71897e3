"""The language's modules, under the names that kernels import."""

import sys
from types import ModuleType
from typing import Any

from tiletick.frontends.triton.language import (
    aggregates,
    arithmetic,
    ascend,
    directives,
    dsa,
    elementary,
    libdevice,
    matrices,
    memory,
    philox,
    reductions,
    shapes,
    tle,
    tle_gpu,
    types,
    values,
    windows,
)
from tiletick.frontends.triton.language.context import public
from tiletick.frontends.triton.language.errors import refusal


def _take(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def _refused(prefix: str, names: str, why: str = "") -> dict[str, Any]:
    return {name: refusal(f"{prefix}.{name}", why) for name in names.split()}


def _current_target() -> Any:
    return sys.modules["triton"].runtime.driver.active.get_current_target()


_FUNCTIONS = public(arithmetic, directives, elementary, matrices, memory, philox, reductions, shapes, windows)
_ASCEND = public(ascend) | _take(shapes, "flip") | _take(reductions, "sort") | _take(arithmetic, "cast")
_ASCEND |= {name: libdevice.FUNCTIONS[name] for name in ("atan2", "finitef", "isfinited")}
_ASCEND |= _refused("extension", "fixpipe copy copy_from_ub_to_l1 custom", "it needs a chip newer than the 910B")
_CORE = {
    **_ASCEND,  # release 3.2.0 of Triton-Ascend has them here
    **_FUNCTIONS,
    **types.TYPES,
    **_take(types, "PropagateNan block_type const constexpr dtype get_int_dtype pointer_type str_to_ty"),
    **_take(values, "tensor to_tensor"),
    **_take(aggregates, "aggregate_replace"),
    **_refused("tl", "inline_asm_elementwise extern_elementwise", "no machine's own assembly is simulated"),
    **_refused("tl", "_experimental_descriptor_load _experimental_descriptor_store", "use a tensor descriptor"),
    **_refused("tl", "builtin extern constexpr_type function_type nv_tma_desc_type tensor_descriptor_type tuple_type"),
    "tuple": tuple,
    "slice": slice,
    "pi32_t": types.pointer_type(types.int32),
    **dict.fromkeys(("_unwrap_if_constexpr", "_constexpr_to_value"), types.bare),
    "TRITON_MAX_TENSOR_NUMEL": types.MAX_TENSOR_ELEMENTS,
    "_aggregate": aggregates.aggregate,
    "_experimental_make_tensor_descriptor": windows.make_tensor_descriptor,
    "constexpr_function": types.constexpr_function,
}
_METHODS = {
    **{name: function for name, function in (_ASCEND | _FUNCTIONS).items() if not isinstance(function, type)},
    **_take(tle, "extract_tile insert_tile"),
    **arithmetic.OPERATORS,
    "__getitem__": shapes.subscript,
    "T": property(shapes.trans),
    "item": lambda x: shapes.reshape(x, ()),
    "to": arithmetic.cast,
}
_LIBDEVICE = libdevice.FUNCTIONS | ascend.IN_LIBDEVICE | _take(shapes, "flip")
_CUDA = {
    **_refused("tl.extra.cuda", "globaltimer smid num_threads num_warps"),
    # Launches never overlap, so one has nothing to wait for.
    **dict.fromkeys(("gdc_wait", "gdc_launch_dependents"), lambda: None),
}
_TARGET_INFO = {
    "current_target": _current_target,
    "is_cuda": lambda: _current_target().backend == "cuda",
    # No simulated machine is NVIDIA's or AMD's.
    **dict.fromkeys(("is_hip", "is_hip_cdna3", "is_hip_cdna4", "cuda_capability_geq"), lambda *version: False),
}
_TLE = public(tle) | _refused("tle", "device_mesh remote shard_id distributed_barrier", "one device is simulated")
_GPU = public(tle_gpu) | _refused(
    "tle.gpu", "alloc_barrier alloc_barriers barrier_arrive barrier_wait wgmma set_layout"
)
_GPU["range"] = directives.range_

_CONTENTS: dict[str, dict[str, Any]] = {
    **{f"triton.language{part}": _CORE for part in ("", ".core", ".standard")},
    "triton.language.math": libdevice.FUNCTIONS
    | _take(arithmetic, "cdiv")
    | {"max": arithmetic.maximum, "min": arithmetic.minimum},
    "triton.language.random": public(philox),
    "triton.language.target_info": _TARGET_INFO,
    **{f"triton.language.extra{part}": {} for part in ("", ".hip", ".corex", ".ascend", ".cann")},
    **{
        f"triton.language.extra{part}.libdevice": _LIBDEVICE
        for part in ("", ".cuda", ".hip", ".corex", ".ascend", ".cann")
    },
    "triton.language.extra.cuda": _CUDA,
    "triton.language.extra.cann.extension": _ASCEND,
    "triton.experimental": {},
}
for _root in ("triton.experimental.tle", "triton.experimental.tle.language"):
    _CONTENTS |= {_root: _TLE, f"{_root}.gpu": _GPU, f"{_root}.gpu.types": _GPU, f"{_root}.gpu.core": _GPU}
    _CONTENTS |= {f"{_root}.dsa": public(dsa), f"{_root}.dsa.ascend": _ASCEND | dict(dsa.Space.__members__)}


def _modules() -> dict[str, ModuleType]:
    modules = {name: ModuleType(name) for name in _CONTENTS}
    for name, module in modules.items():
        vars(module).update(_CONTENTS[name], __path__=[])
        parent, _, child = name.rpartition(".")
        if parent in modules:
            setattr(modules[parent], child, module)
    return modules


for _name, _method in _METHODS.items():
    setattr(values.tensor, _name, _method)

MODULES = _modules()
