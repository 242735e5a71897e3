"""ggml graphs: what a llama.cpp model does on a target. See docs/ggml.md.

Start at `workload`. `dump` reads a `graph`, `placement` finds what falls to the CPU, and `executor` runs the nodes, by
the library calls of `cann` or `ops`. `stream`, `breakdown` and `account` turn their kernels into tokens a second.
"""
