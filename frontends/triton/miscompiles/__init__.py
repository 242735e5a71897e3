"""Finds miscompiles: outputs of a compiled kernel that the Triton source cannot give, however it is rounded.

`comparison` is the entry. It runs the reference interpreter, and stops there if the outputs agree. If not, `bounding`
runs it again on `intervals`, with the `rules` of each op; `differences` holds each element to its range; and `blame`
finds the source lines.
"""
