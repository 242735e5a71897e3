"""Tenstorrent's NoC traces, replayed on a spatial target."""
