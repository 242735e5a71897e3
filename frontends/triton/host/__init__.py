"""The parts of the `triton` package, and of torch, that host code uses.

`serving`, in the package above, gives each part its name in `triton`. For torch, start at `torch_hook`.
"""
