"""Proves a machine program's sync for every input, or says what stands in the way. See docs/proof.md.

Start at `prover`. It runs the program on unknown integers (`terms`, `facts`, `values`), following which accesses each
pipe knows to be done (`order`), until every loop's state repeats (`states`).
"""
