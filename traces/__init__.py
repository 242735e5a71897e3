"""Everything that only reads a timeline: its file, the checks, the analysis, the pictures.

Read `sim.timeline` first. `checks` judges one and `analysis` explains its time; `summary`, `figures`, `exports` and
`viewer` show what those find. `file` is timeline.npz.
"""
