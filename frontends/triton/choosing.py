"""Chooses between our own compiler and the vendor's."""

from collections.abc import Collection, Mapping
from typing import Any

from tiletick.frontends.hivm.releases import AUTO, OWN, find_compiler, found_compilers
from tiletick.frontends.triton.routes import LOWERING_OPTIONS, OwnRoute, Route


def route_for(choices: Mapping[str, Any]) -> Route:
    """By the command line's `compiler` and `compiler_flags`."""
    choice = choices.get("compiler") or AUTO
    if choice == OWN:
        return OwnRoute()
    if choice != AUTO:
        from tiletick.frontends.triton.vendor import VendorRoute

        return VendorRoute(find_compiler(choice), choices.get("compiler_flags") or ())
    compilers = (compiler for compiler in found_compilers() if compiler.front_end)
    if first := next(compilers, None):
        from tiletick.frontends.triton.vendor import AutoRoute

        return AutoRoute(first, compilers)
    return OwnRoute()


def one_route_for_sweep(
    choices: Mapping[str, Any], figures: Collection[str], launch_options: Collection[str]
) -> Mapping[str, Any]:
    """If some point of a sweep needs our own lowering, all take it."""
    changes_chip = any(key.startswith(("capacity.", "cores.")) for key in figures)
    needs_ours = changes_chip or not set(launch_options).isdisjoint(LOWERING_OPTIONS)
    return {"compiler": OWN} if needs_ours and (choices.get("compiler") or AUTO) == AUTO else {}
