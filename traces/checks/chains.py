"""Reachability in a graph that is made of a few long chains, computed with numpy.

A path never needs to enter a chain twice, since it could have stayed on it. So if each round passes values over the
edges and then down the chains, a graph of n chains is settled in at most n rounds, however long the chains are.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array

INCONSISTENT = "the timeline is inconsistent: a wait is released by a set that follows it"


class Chains:
    def __init__(self, chain: Array, parents: Array, children: Array) -> None:
        """`chain` says which each node is on, and is sorted. A node follows the one before it, and its parents."""
        self._count = len(chain)
        order = np.argsort(children, kind="stable")
        parents, children = parents.take(order).astype(np.intp), children.take(order).astype(np.intp)
        bounds = [*np.flatnonzero(changes(chain)).tolist(), len(chain)]
        edges = np.searchsorted(children, bounds).tolist()
        self._chains: Sequence[tuple[slice, Array, Array]] = [
            (slice(*nodes), parents[first:last], children[first:last])
            for nodes, (first, last) in zip(pairwise(bounds), pairwise(edges))
        ]

    def spread(self, nodes: Array, values: Array) -> Array:
        """Gives some nodes a value. Returns for each node the largest that it has or follows, or -1."""
        largest = np.full(self._count, -1, np.int32)
        np.maximum.at(largest, nodes, values.astype(np.int32, copy=False))
        total = -self._count
        while (grown := int(largest.sum())) > total:
            total = grown
            for chain, parents, children in self._chains:
                np.maximum.at(largest, children, largest.take(parents))
                np.maximum.accumulate(largest[chain], out=largest[chain])
        return largest

    def has_cycle(self) -> bool:
        """Whether some node's parent follows that node, or a later one of its chain."""
        for chain, parents, children in self._chains:
            nodes = np.arange(chain.start, chain.stop)
            if len(parents) and (self.spread(nodes, nodes).take(parents) >= children).any():
                return True
        return False
