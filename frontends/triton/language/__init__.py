"""Our own `triton.language`, with TLE and Triton-Ascend's extensions. `MODULES` holds each by its dotted name."""

from tiletick.frontends.triton.language.namespaces import MODULES

__all__ = ["MODULES"]
