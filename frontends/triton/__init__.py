"""Triton and TLE: our own `triton` package, served while a script runs.

Start at `script`, or at `lone_kernel` for a run from a launch file. `serving` puts the package together from `language`
and `host`. A launch goes through `launching` to `compiler`, or to `vendor`.
"""
