"""The machines: target files, costs and instruction sets."""
