"""`tiletick map`, the mapping file and its diagram. What a mapping is and does is in `lowering`. Start at `run`."""
