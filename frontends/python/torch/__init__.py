"""Makes CPU torch answer for `cuda` and `npu`, while host code runs. Start at `hook`."""
