"""Predicts the rows of a profile by Ascend's msprof, from their op types, shapes and element types.

Start at `prediction`. `table` reads the rows, and `operators` has the library call for each type.
"""
