"""`set_ctrl`, which writes one bit of a core's control register.

Compiler 2.1.0 turns `set_atomic` into such writes. The encoding is from its HIVMDecomposeOp.cpp.
"""

from tiletick.hw.ascend.a2.isa import atomics
from tiletick.hw.ascend.a2.isa.chip import Context, Implementation
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Instruction

_REGISTER = "control register"
_ATOMIC_TYPE_BITS = (6, 7, 8)
"""The element type of atomic stores. With all three clear, stores are plain."""
_ATOMIC_KIND_BITS = (9, 10)
_ATOMIC_KINDS = {(False, False): "add", (True, False): "max", (False, True): "min"}


def _set_ctrl(op: Op, context: Context) -> Handler:
    bit, enable = op.attributes["idx"], bool(op.attributes["enable"])
    instruction = Instruction(op.name, op.site, "S", context.costs.sync("control"))
    if bit not in (*_ATOMIC_TYPE_BITS, *_ATOMIC_KIND_BITS):
        context.run.unmodelled(f"the effect of control bit {bit} on values", op.site)
        return Handler.issuing(instruction)

    def run(thread: Thread) -> None:
        bits = thread.state.setdefault(_REGISTER, {})
        bits[bit] = enable
        low, high = (bits.get(each, False) for each in _ATOMIC_KIND_BITS)
        # Both kind bits are set only between the two writes that change min to max.
        kind = _ATOMIC_KINDS.get((low, high))
        thread.state[atomics.MODE] = kind if any(map(bits.get, _ATOMIC_TYPE_BITS)) else None
        thread.batch.append(instruction)

    return Handler(run)


OPS: dict[str, Implementation] = {"set_ctrl": _set_ctrl}
