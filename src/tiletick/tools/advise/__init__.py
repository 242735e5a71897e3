"""`tiletick advise`: finds what slows a launch, changes it, and simulates the change. See docs/advice.md.

Start at `adviser`, which hands a `study` of each kernel to the `points`.
"""
