"""Evaluates a program's control and address scalars for many threads at once, without time and without memory.

`evaluator` follows the control flow, `functions` computes each op, and `views` holds the buffers. The census, the
review of a sampled run, the footprint analysis and the termination check are subclasses of `Evaluator`.
"""
