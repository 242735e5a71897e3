"""`tiletick advise`: keeps each kernel's launch, and lets the plugins try changes to it. See docs/advice.md.

Start at `adviser`, which hands a `study` of each kernel to the hook `tiletick_advice`. Each machine has its own advice.
"""
