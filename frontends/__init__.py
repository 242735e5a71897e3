"""The inputs, one package each.

Start at a package's `plugin`, which recognises the input and loads the workloads that `sim.protocols` describes.
`noc_trace` is the smallest. `library` is no input: it has the kernels that `ggml` and `msprof` launch.
"""
