"""Single elements of a buffer, given among a launch's scalars under keys such as `lens[3]`."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from tiletick.sim.io.signature import Given, Parameter, Signature
from tiletick.sim.ir.arithmetic import converter
from tiletick.sim.ir.layout import View, layout
from tiletick.sim.memory.buffer import Buffer

_KEY = re.compile(r"(.+)\[(\d{1,15})\]")
T = TypeVar("T")


def element_key(buffer: str, index: int) -> str:
    return f"{buffer}[{index}]"


def split_elements(arguments: Mapping[str, T]) -> tuple[dict[str, T], dict[str, T]]:
    """Those that are elements, and the others."""
    elements = {key: value for key, value in arguments.items() if _KEY.fullmatch(key)}
    return elements, {key: value for key, value in arguments.items() if key not in elements}


def set_element(
    given: Given, signature: Signature[Parameter], values: Sequence[object], buffers: Sequence[Buffer]
) -> None:
    """`values` are what the parameters are bound to. The index counts elements from the start of the buffer."""
    match = _KEY.fullmatch(given.key)
    assert match
    (position,) = signature.match([given._replace(key=match[1])])
    parameter, view, index = signature.parameters[position], values[position], int(match[2])
    owners = (each for each in buffers if isinstance(view, View) and each.allocation is view.allocation)
    buffer = next(owners, None)
    if buffer is None or not isinstance(view, View) or view.dtype.bits < 8:
        signature.refuse(parameter, given, "is no global buffer of whole bytes, so its elements cannot be given")
    if (index + 1) * view.dtype.bits // 8 > buffer.memory.limit:
        signature.refuse(parameter, given, f"has no element {index}")
    number = converter(view.dtype)(signature.number(parameter, given, view.dtype))
    buffer.memory.write(View(view.allocation, 0, index, layout(view.dtype, (1,))), number)
