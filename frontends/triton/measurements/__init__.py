"""The tables of measurements whose kernels are written in Triton, for `tiletick validate`."""
