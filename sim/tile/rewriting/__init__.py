"""Changes to tile programs. None need be right in every case: each result is compared with the original."""
