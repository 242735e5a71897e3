"""Triton and TLE: our own `triton` package, served while a script runs."""
