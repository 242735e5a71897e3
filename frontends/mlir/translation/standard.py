"""The rules of all the standard dialects.

`memref.copy` and `cf.assert` are left out: they become instructions, so only a frontend can say what they mean.
"""

from tiletick.frontends.mlir.translation import affine, allocation, control, elements, scalar, views

RULES = scalar.RULES | affine.RULES | control.RULES | elements.RULES | views.RULES | allocation.RULES
