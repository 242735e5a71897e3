"""HIVM, the last dialect of the AscendNPU IR compiler."""
