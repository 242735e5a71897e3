"""Looks for the lanes of one store that collide, on the targets that do not report them as they run."""

from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Target
from tiletick.sim.tile.collision_search import Search, search_collisions
from tiletick.sim.tile.program import TileLaunch


def find_lane_races(source: Launch | TileLaunch, target: Target) -> Search:
    """Before the launch runs. A kernel that another compiler made is judged as the user wrote it."""
    if target.checks_lanes:
        return Search([], [])
    if isinstance(source, Launch):
        try:
            written = source.source() if source.source else None
        except InputError as error:
            return Search([], [f"{source.kernel.name} was not checked for lanes of one store that collide: {error}"])
    else:
        written = source
    return search_collisions(written) if written else Search([], [])
