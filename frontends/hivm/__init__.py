"""HIVM, the last dialect of the AscendNPU IR compiler.

Start at `workloads`. `mlir` parses the text by the tables in `dialect`, `kernels` finds the kernels in it,
`translation` makes each a machine program, and `binding` gives that its arguments.
"""
