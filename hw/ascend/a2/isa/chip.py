"""Goes when the lowering reads these from the target."""

from tiletick.hw.ascend.chip import COUNTER, CUBE, FLAG, VECTOR

__all__ = ["COUNTER", "CUBE", "FLAG", "SPACES", "STORE_PIPE", "VECTOR"]

STORE_PIPE = {CUBE: "FIX", VECTOR: "MTE3"}
SPACES = {CUBE: ("L1", "L0A", "L0B", "L0C"), VECTOR: ("UB",)}
