"""What frontends of Python languages share: running a user's script, with stand-ins for its imports and its device.

Start at `script`. `host` is what lasts while it runs, and `serving` puts the stand-ins in place.
"""
