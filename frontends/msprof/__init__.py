"""Predicts the rows of a profile by Ascend's msprof, from their op types, shapes and element types."""
