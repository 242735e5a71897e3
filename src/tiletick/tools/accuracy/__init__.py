"""`tiletick validate` and `tiletick calibrate`: the simulator against measurements. See docs/accuracy.md.

The tables and the profile readers are the plugins'; sim/protocols/measurements.py says what they provide.
"""
