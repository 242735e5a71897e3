"""Tools that simulate many times, and work with any frontend and any machine."""
