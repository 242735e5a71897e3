"""Tile programs: what a frontend builds so that every machine can lower it. `program` defines them.

Then `builder` writes one, `semantics` says what each op computes, and `interpreter` is the reference that lowerings are
tested against. `ssa`, `tidy`, `dots` and `addresses` are the passes that the machines share.
"""
