"""The simulator's core. Nothing here names a machine or a frontend.

docs/architecture.md says what each package is for. `protocols` says what a target and a frontend provide.
"""

from time import time_ns

IMPORTED_NS = time_ns()
"""A source file that has changed since then may differ from the code that is running."""
