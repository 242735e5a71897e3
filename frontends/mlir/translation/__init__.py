"""From the syntax tree to a machine program. Each module gives the meaning of one family of operations.

Start at `translator`. A frontend derives from its `Translator`, and hands it `standard.RULES` with its own rules added.
"""
