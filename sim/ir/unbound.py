"""Instructions that a frontend asks for by name. A frontend imports no machine, so the target binds them."""

from collections.abc import Callable, Mapping
from functools import cache

from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import MachineOp, Op, Region


class UnboundOp(MachineOp):
    """Its operands have roles, but nothing is known of what it does to them."""

    open_attributes = True


@cache
def instruction(name: str) -> type[UnboundOp]:
    return type(name, (UnboundOp,), {}, name=name)


def bind(body: Region, instruction_set: Mapping[str, type[MachineOp]], refusal: Callable[[Op], str]) -> None:
    """Gives each unbound op the declaration of its name, in place. `refusal` words the error for one that has none."""
    for op in body.walk():
        if isinstance(op, UnboundOp):
            if op.name not in instruction_set:
                raise InputError(refusal(op), op.site)
            op.become(instruction_set[op.name])
