"""Reads an input as a `job`, runs it as a `simulation`, and gathers the `verdicts` into a `result`."""
