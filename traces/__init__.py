"""Everything that only reads a timeline: its file, the checks, the analysis, the pictures."""
