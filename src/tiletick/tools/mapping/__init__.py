"""The mapper's search, its file format and its diagram. What a mapping is and does is in `hw.spatial.lowering`."""
