"""Classes whose fields are a kernel's values."""

import inspect
from typing import Any

from tiletick.frontends.triton.language.types import bare
from tiletick.frontends.triton.language.values import Compound


def aggregate(cls: type) -> type:
    fields = tuple({name: None for base in reversed(cls.__mro__) for name in inspect.get_annotations(base)})
    written = inspect.getattr_static(cls, "__init__") if "__init__" in vars(cls) else None

    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        self.under_construction = True
        if written is not None:
            written(self, *args, **kwargs)
        elif len(args) > len(fields) or not set(kwargs) <= set(fields[len(args) :]):
            raise TypeError(f"{cls.__name__} has the fields {', '.join(fields)}")
        else:
            vars(self).update(zip(fields, args), **kwargs)
        vars(self).update({name: bare(getattr(self, name)) for name in fields}, under_construction=False)

    return type(cls.__name__, (cls, Compound), {"parts": fields, "__init__": construct, "__module__": cls.__module__})


def aggregate_replace(instance: Compound, **changes: Any) -> Compound:
    if unknown := [name for name in changes if name not in instance.parts]:
        raise TypeError(f"{type(instance).__name__} has no field `{unknown[0]}`")
    return instance.replaced(**changes)
