"""Multi-buffers: guarded by flags within a core, by a ring of barriers on a GPU, or circular on an array."""
