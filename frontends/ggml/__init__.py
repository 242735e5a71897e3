"""ggml graphs: what a llama.cpp model does on a target. See docs/ggml.md."""
