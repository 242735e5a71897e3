"""Writes to a core's control register. `set_ctrl` writes one bit.

Compiler 2.1.0 turns `set_atomic` into such writes. The encoding is from its HIVMDecomposeOp.cpp.
"""

from tiletick.hw.ascend.a2.costs import ISSUE_ONLY
from tiletick.hw.ascend.a2.isa import atomics
from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.fields import Attribute
from tiletick.sim.machine.instruction import Instruction

_ATOMIC_TYPE_BITS = (6, 7, 8)
"""The element type of atomic stores. With all three clear, stores are plain."""
_ATOMIC_KIND_BITS = (9, 10)
_ATOMIC_KINDS = {(False, False): "add", (True, False): "max", (False, True): "min"}


class _Register(dict[int, bool]):
    """The bits that a thread has written."""


class SetCtrl(A2Op, name="set_ctrl"):
    idx = Attribute[int]()
    enable = Attribute[bool]()

    def handler(self, context: Context) -> Handler:
        bit, enable = self.idx, bool(self.enable)
        if bit not in (*_ATOMIC_TYPE_BITS, *_ATOMIC_KIND_BITS):
            context.run.unmodelled(f"the effect of control bit {bit} on values", self.site)
            return super().handler(context)
        instruction = Instruction(self.name, self.site, "S", ISSUE_ONLY)

        def run(thread: Thread) -> None:
            bits = thread.state[_Register]
            bits[bit] = enable
            low, high = (bits.get(each, False) for each in _ATOMIC_KIND_BITS)
            # Both kind bits are set only between the two writes that change min to max.
            kind = _ATOMIC_KINDS.get((low, high))
            thread.state[atomics.AtomicMode].kind = kind if any(map(bits.get, _ATOMIC_TYPE_BITS)) else None
            thread.batch.append(instruction)

        return Handler(run)


class SetMaskNorm(A2Op, name="set_mask_norm"):
    """Puts the vector unit's mask register into its normal mode."""
