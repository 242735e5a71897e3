"""The record of a run (`record`), and what is said about it: findings, advice and the compiler that was used."""
