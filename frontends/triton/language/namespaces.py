"""The language's modules, under the names that kernels import."""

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
    windows,
)
from tiletick.frontends.triton.language.context import public

_CORE: dict[str, Any] = {
    **public(arithmetic, directives, elementary, matrices, memory, reductions, shapes, windows),
    **types.TYPES,
    **{
        name: getattr(types, name)
        for name in ("PropagateNan", "block_type", "const", "constexpr", "dtype", "pointer_type")
    },
    "tensor": values.tensor,
}
for _name, _function in {
    **_CORE,
    **arithmetic.OPERATORS,
    "to": arithmetic.cast,
    "__getitem__": shapes.subscript,
    "T": property(shapes.trans),
}.items():
    if _name != "dtype":
        setattr(values.tensor, _name, _function)

MODULES: dict[str, ModuleType] = {}
for _name in ("triton.language", "triton.language.core", "triton.language.math"):
    MODULES[_name] = ModuleType(_name)
    vars(MODULES[_name]).update(_CORE, __path__=[])
vars(MODULES["triton.language"]).update(math=MODULES["triton.language.math"], core=MODULES["triton.language.core"])
