"""From the syntax tree to a machine program. Each module gives the meaning of one family of operations."""
