"""The operator library: tiled kernels in our Triton, for every target. docs/library.md lists the ops.

Each op takes a `Device`, then its output. Operands are strided `Tensor`s of any rank and of any mix of types, and the
output may be one of the inputs. An op on an empty tensor launches nothing; one that cannot run raises `InputError`.
"""

from tiletick.frontends.library.device import Device
from tiletick.frontends.library.planned import *  # noqa: F403
from tiletick.frontends.library.tensor import Q4_0, Q8_0, Quantised, Tensor, stored_bytes, to_nz
