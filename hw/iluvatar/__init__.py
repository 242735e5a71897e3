"""Iluvatar CoreX GPUs: a SIMT machine that runs tile programs.

Start at `target`. `chip` holds the figures, `lowering` makes a block's streams, `isa` runs their ops, and `costs` has
the units that those book.
"""
