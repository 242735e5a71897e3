"""The simulator's core. Nothing here names a machine or a frontend.

Each package imports only those before it: io, ir, machine, timeline, memory, tile, engine, numbering, sampling.
`protocols` says what a target and a frontend provide.
"""
