"""The tables of measurements whose kernels are written as HIVM text, for `tiletick validate`."""
