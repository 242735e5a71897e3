"""`tiletick validate` and `tiletick calibrate`: the simulator against measurements. See docs/accuracy.md."""
