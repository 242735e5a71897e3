"""Ascend A2 and A3 (910B, 910_93)."""
