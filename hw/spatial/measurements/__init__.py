"""Tenstorrent's tables of measurements, for `tiletick validate`."""
