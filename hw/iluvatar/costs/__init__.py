"""What work costs: how tiles lie on lanes, what addresses do to banks and lines, and the units that are booked.

Start at `units`. `arithmetic` and `addresses` count what an op asks of them.
"""
