"""A spatial dataflow machine: an array of cores with their own SRAM, joined by networks on chip.

Start at `target`, then `chip` for the floor plan and `noc` for the interconnect. `isa` lists the ops, `units` prices
the arithmetic, and `lowering` maps tile programs onto the array.
"""
