"""A timeline's records as plain JSON, and back again by their type annotations."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np


class Malformed(Exception):
    pass


@cache
def field_types(record: type) -> dict[str, Any]:
    return get_type_hints(record)


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))


def encode(value: Any) -> Any:
    """Plain JSON. Records become objects, so that they can gain fields."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if is_record(type(value)):
        kind: type = type(value)
        return {name: encode(getattr(value, name)) for name in field_types(kind)}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value]


def decode(kind: Any, value: Any, what: str, ready: Mapping[str, Any] | None = None) -> Any:
    """JSON as the type `kind`. `ready` holds the fields of a record that were read in some other way."""
    if kind is Any:
        return value
    if kind is str and type(value) is str:
        return value.encode(errors="replace").decode()  # a lone surrogate could not be printed
    if kind in (bool, NoneType) and type(value) is kind:
        return value
    if (type(value) is int and kind in (int, float)) or (type(value) is float and kind is float):
        require(abs(value) < 1 << 63, f"{what} is out of range")
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if value is None and NoneType in arguments else decode(arguments[0], value, what)
    if origin is Literal and value in arguments:
        return value
    if origin in (dict, Mapping) and type(value) is dict:
        return {decode(str, key, what): decode(arguments[1], item, what) for key, item in value.items()}
    if origin in (list, Sequence) and type(value) is list:
        return [decode(arguments[0], item, what) for item in value]
    if origin is tuple and type(value) is list:
        kinds = [arguments[0]] * len(value) if arguments[-1] is ... else arguments
        require(len(kinds) == len(value), f"{what} has the wrong length")
        return tuple(decode(item_kind, item, what) for item_kind, item in zip(kinds, value))
    if is_record(kind) and type(value) is dict:
        fields = dict(ready or {})
        for name, field_kind in field_types(kind).items():
            if name in value and name not in fields:
                fields[name] = decode(field_kind, value[name], f"{kind.__name__}.{name}")
        try:
            return kind(**fields)
        except TypeError:
            missing = next(name for name in field_types(kind) if name not in fields)
            raise Malformed(f"{kind.__name__}.{missing} is missing") from None
    raise Malformed(f"{what} is missing or of the wrong type")


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Malformed(otherwise)
