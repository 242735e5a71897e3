"""Programs, memory, the SimPy engine and the timeline. Nothing here names a machine.

Follow a launch: `program` is what runs, `executor` turns it into `instruction`s, `engine` times those, `grid` deals the
blocks to cores, and `timeline` is the record. `protocols` says what a target and a frontend provide.
"""
