"""The parts of the `triton` package, and of torch, that host code uses."""
