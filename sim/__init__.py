"""Programs, memory, the SimPy engine and the timeline. Nothing here names a machine."""
