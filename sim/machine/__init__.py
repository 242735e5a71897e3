"""A target as data: its cores, pipes, memories and figures, and the instructions that its pipes take."""
