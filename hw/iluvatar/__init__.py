"""Iluvatar CoreX GPUs: a SIMT machine that runs tile programs."""
