"""What work costs: how tiles lie on lanes, what addresses do to banks and lines, and the units that are booked."""
