"""The ops of a machine program. Each issues tile-wide instructions, which book the units of the block's SM.

Start at `state`, which has their base class. `lowering.selection` says how the ops come about.

An access's cost depends on the pattern of its addresses, which most blocks share. `indices` keeps that pattern apart
from where it starts, and everything that follows from it is worked out once and kept in the launch's `memo`.
"""
