"""Programs in SSA form, and the declarations of the ops that every machine shares. Start at `program`."""
