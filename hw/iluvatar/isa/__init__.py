"""The ops of a machine program. Each issues tile-wide instructions, which book the units of the block's SM.

Start at `state`, which has their base class. `lowering.selection` says how the ops come about.
"""
