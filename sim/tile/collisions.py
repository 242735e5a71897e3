"""Lanes of one store that write the same element. No machine promises which of their values stays."""

from math import prod
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import Site
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.memory_ops import Load, Read, Store
from tiletick.sim.tile.value_ops import Broadcast, Reshape
from tiletick.sim.timeline.findings import Finding, Label

_CASTS = (arith.ExtF, arith.TruncF, arith.ExtSI, arith.ExtUI, arith.TruncI)
_LANEWISE = (ArithOp, Broadcast, Reshape, Load)
_INVERTIBLE = (Broadcast, Reshape, arith.ExtSI, arith.ExtUI, arith.AddI, arith.SubI, arith.MulI)
_SUMS = (arith.AddF, arith.AddI, arith.SubF, arith.SubI)


class Collision(NamedTuple):
    lanes: tuple[int, int]
    """Two that collide, as row-major positions in the tile."""
    crowd: int
    """How many lanes write their element."""


class _Placed(NamedTuple):
    """A tile, and the shape in which a store's lanes see it. One `arange` may serve as the rows and as the columns."""

    value: Value
    shape: tuple[int, ...]


def _operands(tile: _Placed, maker: Op) -> list[_Placed] | None:
    """The tiles that it is made from. None if a broadcast lies behind a reshape, which is not followed."""
    operands = [value for value in maker.operands if value.shape]
    if isinstance(maker, Reshape) or all(value.shape == tile.value.shape for value in operands):
        return [_Placed(value, tile.shape) for value in operands]
    return [_Placed(value, value.shape) for value in operands] if tile.shape == tile.value.shape else None


def lane_name(lane: int, shape: tuple[int, ...]) -> str:
    """Such as "5", or "(1, 3)" in a tile with two axes."""
    return str(tuple(map(int, np.unravel_index(lane, shape)))) if len(shape) > 1 else str(lane)


def repeats(places: Array) -> bool:
    """Whether a flat array holds any number twice."""
    if (places[1:] > places[:-1]).all():
        return False
    ordered = np.sort(places)
    return bool((ordered[1:] == ordered[:-1]).any())


class Collisions:
    """Judges the stores of one tile program."""

    def __init__(self, body: Region) -> None:
        self._def_use = DefUse(body)
        self._makers = self._def_use.makers
        self._findings: dict[Site, Finding] = {}
        self._address_sources: dict[Op, set[Value]] = {}
        self._disagreeing: set[Site] = set()
        self._telling: set[Site] = set()
        """The stores whose data could have shown a difference between lanes that collide."""

    def findings(self) -> list[Finding]:
        """Loaded indices may repeat only where the values do, as in `unique`, which no analysis of one kernel shows."""
        for site in self._telling - self._disagreeing:
            finding = self._findings[site]
            if finding.severity == "error" and finding.details["hazard"] == "WAW":
                finding.severity = "warning"
                finding.notes.append(
                    "in this run lanes collide only where their values are equal; other data may differ"
                )
        return list(self._findings.values())

    def _varying_shape(self, store: Store) -> tuple[int, ...]:
        """The shape of what it stores, before that was broadcast."""
        value = store.value
        while maker := self._def_use.maker(value, Broadcast):
            value = maker.source
        return value.shape

    def find(self, store: Store, places: Array, active: Array | None) -> Collision | None:
        """`places` has the store's shape. Copies of one broadcast value may share an element."""
        lanes = np.arange(places.size) if active is None else np.flatnonzero(active)
        varying = self._varying_shape(store)
        origins = np.broadcast_to(np.arange(prod(varying)).reshape(varying), places.shape).ravel()
        flat = places.ravel()
        lanes = lanes[np.argsort(flat[lanes], kind="stable")]
        before, after = lanes[:-1], lanes[1:]
        colliding = np.flatnonzero((flat[before] == flat[after]) & (origins[before] != origins[after]))
        if not len(colliding):
            return None
        one, other = int(before[colliding[0]]), int(after[colliding[0]])
        return Collision((one, other), int((flat[lanes] == flat[one]).sum()))

    def report(self, store: Store, collision: Collision, buffer: str, space: str, element: int, program: str) -> None:
        """Repeats at one place are counted."""
        if store.site in self._findings:
            self._findings[store.site].count += 1
        else:
            self._findings[store.site] = self._finding(store, collision, buffer, space, element, program)

    def compare(self, store: Store, places: Array, values: Array) -> None:
        """Notes what the lanes that are on store, after a collision in a store with loaded addresses. Both are flat."""
        order = np.argsort(places, kind="stable")
        bits = np.ascontiguousarray(values[order]).view(f"u{values.itemsize}")
        differ, collide = bits[1:] != bits[:-1], np.diff(places[order]) == 0
        if (differ & collide).any():
            self._disagreeing.add(store.site)
        # Data that are all alike agree by luck, unless the addresses are made from those very data.
        if differ.any() or store.value in self._sources_of_addresses(store):
            self._telling.add(store.site)

    def _finding(
        self, store: Store, collision: Collision, buffer: str, space: str, element: int, program: str
    ) -> Finding:
        one, other = (lane_name(lane, store.value.shape) for lane in collision.lanes)
        finding = Finding(
            "race",
            "error",
            f"write-after-write race between lanes on {buffer}: lanes {one} and {other} of `store` "
            f"(line {store.site.line}) both write {buffer}[{element}], and nothing says which value stays",
            [Label(store.site, f"{collision.crowd} lanes write {buffer}[{element}] [{program}]")],
            fix="give each lane its own element, mask off all but one of them, or combine them with an atomic",
            details={"fault": "lanes", "hazard": "WAW", "space": space, "buffers": [buffer, buffer]},
        )
        finding.details["lanes"] = list(collision.lanes)
        if not self.has_loaded_addresses(store):
            return finding
        if load := self._load_added_to(store):
            finding.message = (
                f"write-after-read race between lanes on {buffer}: lanes {one} and {other} both read "
                f"{buffer}[{element}] (line {load.site.line}), add to it and store it (line {store.site.line}), so one "
                "of the two sums is lost"
            )
            finding.labels.append(Label(load.site, f"the same lanes read {buffer}[{element}]"))
            finding.fix = "use tl.atomic_add, or add the lanes up first with tl.sum or tl.histogram"
            finding.details["hazard"] = "WAR"
        elif self._follows_from_address(store):
            finding.severity = "warning"
            finding.notes.append("what they store follows from the address alone, so the race changes no result")
        return finding

    def has_loaded_addresses(self, store: Store) -> bool:
        """Other stores are left to value numbering, which knows their addresses and can tell if the values agree."""
        makers = (self._makers.get(value) for value in self._sources_of_addresses(store))
        return any(isinstance(maker, Load | Read) for maker in makers)

    def _sources_of_addresses(self, store: Store) -> set[Value]:
        if store not in self._address_sources:
            self._address_sources[store] = reachable(store.group("offsets"), self._def_use.sources)
        return self._address_sources[store]

    def _load_added_to(self, store: Store) -> Op | None:
        """The load in `out[indices] += x`. Equal sums still lose an update."""
        addition = self._before_casts(store.value)
        for term in addition.operands if isinstance(addition, _SUMS) else ():
            load = self._before_casts(term)
            if isinstance(load, Load) and (load.pointer, load.offsets) == (store.pointer, store.offsets):
                return load
        return None

    def _follows_from_address(self, store: Store) -> bool:
        """As in `out[indices] = f(table[indices])`: lanes with one address then have one value, whatever the data."""
        (offsets,), stored = store.group("offsets"), store.value
        # A load under the store's own mask is on in every lane that counts.
        known = {_Placed(mask, mask.shape) for mask in store.group("mask")}
        known.update(self._recoverable(_Placed(offsets, offsets.shape)))
        work = [_Placed(stored, stored.shape)]
        while work:
            if (tile := work.pop()) in known or prod(tile.value.shape) == 1:
                continue
            known.add(tile)
            maker = self._makers.get(tile.value)
            if not (isinstance(maker, _LANEWISE) and (operands := _operands(tile, maker)) is not None):
                return False
            work += operands
        return True

    def _recoverable(self, index: _Placed) -> list[_Placed]:
        """The tiles that are equal in two lanes if this index is. In `row * stride + column`, both terms are."""
        maker = self._makers.get(index.value)
        if not (isinstance(maker, _INVERTIBLE) and (operands := _operands(index, maker))):
            return [index]
        terms = [tile for operand in operands for tile in self._recoverable(operand)]
        if len(operands) > 1:
            on_two_axes = all(min(sizes) == 1 for sizes in zip(*(operand.shape for operand in operands)))
            is_strided = any(self._def_use.maker(tile.value, arith.MulI) for tile in terms)
            if not (isinstance(maker, arith.AddI) and on_two_axes and is_strided):
                return [index]
        return [index, *terms]

    def _before_casts(self, value: Value) -> Op | None:
        while isinstance(maker := self._makers.get(value), _CASTS):
            value = maker.source
        return maker
