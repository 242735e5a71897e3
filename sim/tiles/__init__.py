"""Tile programs: what a frontend builds so that every machine can lower it. `program` defines them."""
