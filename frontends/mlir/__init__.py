"""MLIR text and its standard dialects, for the frontends that are built on MLIR.

`syntax` parses the text, and `translation` makes a machine program of a function. Both take a frontend's own dialect as
data: a `Grammar` that says how its operations are written, and rules that say what they mean.
"""
