"""`tiletick sweep`: one input, run at many points. See docs/sweep.md.

Start at `space` and `search`.
"""
