"""Makes a sampled run's verdict hold for the whole launch.

`evaluation` computes the control and address scalars of all programs at once. From them, `paths` finds the programs
that do something that no sampled one did, and `overlaps` those that may race. `review` puts the two together. It
only names programs: they are then simulated and judged by the ordinary checks, so no finding comes from here.
"""
