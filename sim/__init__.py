"""The simulator's core. Nothing here names a machine or a frontend.

docs/architecture.md says what each package is for. `protocols` says what a target and a frontend provide.
"""
