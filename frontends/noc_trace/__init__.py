"""Tenstorrent's NoC traces, replayed on a spatial target.

`events` reads one, and `replay` makes the program.
"""
