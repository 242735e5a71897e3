"""Ascend chips. What the generations share is here, and `a2` is A2 and A3 (910B, 910_93).

Start at `target`. `a2.isa` declares each op, on the families of `ops` and `sync_ops`, and the models in `a2.costs` give
their cycles. HIVM needs only those; tile programs go through `lowering` first.
"""
