"""Proves a machine program's sync for every input, or says what stands in the way. See docs/proof.md.

Start at `prover`, and then `attempt`, which runs the program on unknown integers until every loop's state repeats.

- The program: `program` has the threads of one block, and `code` lays each out as a row of steps.
- Numbers: `values` gives each one as a polynomial (`terms`). What a path knows of those is in `facts`, as `ranges`.
- Ops: `issuing` asks the target's model what an op does with buffers that lie where `footprints` says.
- Sync: `order` follows the flags, and which accesses each pipe knows to be done.
- Loops: `loops` counts iterations, and `states` joins the paths that meet.
"""
