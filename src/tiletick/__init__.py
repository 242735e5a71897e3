"""tiletick: a cycle-level simulator of AI accelerators."""
