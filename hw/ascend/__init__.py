"""Ascend A2 and A3 (910B, 910_93).

Start at `target`. `isa` gives each op its values and its instructions, and asks `costs` for their cycles. HIVM needs
only those; tile programs go through `lowering` first.
"""
