"""`tiletick validate` and `tiletick calibrate`: the simulator against measurements. See docs/accuracy.md.

Start at `rows`, which is what a table must provide, and then `validation`.
"""
