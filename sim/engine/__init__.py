"""Runs a launch: `executor` turns its ops into instructions, `core` times them, and `grid` deals blocks to cores."""
