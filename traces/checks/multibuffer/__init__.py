"""Multi-buffers: guarded by flags within a core, by a ring of barriers on a GPU, or circular on an array.

Start at `groups`, which recognises the first kind. `rings` and `circular` have the others, and all three report an
`overlap`.
"""
