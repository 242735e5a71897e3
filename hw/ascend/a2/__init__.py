"""The A2 and A3 generations (910B, 910_93): their instruction set in `isa`, and its timing in `costs`."""
