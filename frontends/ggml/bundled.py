"""How an input names a model that comes with tiletick."""

BUNDLED = "ggml:"
