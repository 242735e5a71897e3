"""`tiletick fix`: inserts the sync that HIVM kernels lack, and checks the result.

Start at `repair`. `search` tries the fix-its that `unmatched_flags`, `within_core` and `between_cores` propose, and
judges them by `trial_runs`.
"""
