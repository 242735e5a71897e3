"""The bytes of a machine's memories, and which of them are defined."""
