"""Timelines in the formats of other tools. docs/exports.md describes each.

Start at `plugin`, which lists them.
"""
