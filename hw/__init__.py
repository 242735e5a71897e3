"""The machines: target files, costs and instruction sets.

They are laid out alike. Start at a machine's `target`, which lowers and simulates a launch. Its figures are in
`targets/`, `lowering` makes its programs from tile programs, and `isa` says what each op of those does.
"""
