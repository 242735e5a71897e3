"""Judges a workload for every input, by the proof and by runs on inputs that a solver picks. Start at `explore`."""
