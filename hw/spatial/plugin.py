"""Registers the spatial targets, their advice and the mapper. Each is imported only when it is used."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiletick.sim.protocols import Command, Machine, MeasurementTable, Option, RunObserver, Target, hookimpl

if TYPE_CHECKING:
    from tiletick.sim.advice.study import Study
    from tiletick.sim.machine.figures import Figures
    from tiletick.sim.timeline.advice import Advice


def _build(figures: "Figures") -> Target:
    from tiletick.hw.spatial.target import Spatial

    return Spatial(figures)


@hookimpl
def tiletick_targets() -> list[Machine]:
    return [Machine("spatial", Path(__file__).with_name("targets"), _build)]


def _chooser(mapping: Any, options: Mapping[str, Any]) -> object:
    """`map` passes a chooser of its own."""
    from tiletick.hw.spatial.mapper.following import Chooser, Follower

    return mapping if isinstance(mapping, Chooser) else Follower(mapping)


@hookimpl
def tiletick_options() -> list[Option]:
    help = "on an array of cores, a mapping that `tiletick map -o` saved"
    return [Option("mapping", help, "FILE", accept=_chooser, is_file=True)]


@hookimpl
def tiletick_observe_run(target: Target, options: Mapping[str, Any]) -> RunObserver | None:
    if target.figures.machine != "spatial" and options["mapping"] is None:
        return None
    from tiletick.hw.spatial.mapper.following import MappedRun

    return MappedRun(target, options["mapping"])


@hookimpl
def tiletick_advice(study: "Study") -> "list[Advice]":
    if study.target.figures.machine != "spatial":
        return []
    from tiletick.hw.spatial.advice import advise

    return advise(study)


@hookimpl
def tiletick_commands() -> list[Command]:
    summary = "place a Triton kernel on an array of cores, and choose what to broadcast"
    return [Command.in_module("map", summary, "tiletick.hw.spatial.mapper.command")]


@hookimpl
def tiletick_measurements() -> list[MeasurementTable]:
    package = "tiletick.hw.spatial.measurements"
    return [
        MeasurementTable.in_module("noc-traces/index.csv", f"{package}.noc", "trace"),
        MeasurementTable.in_module("data_movement_*.csv", f"{package}.noc", "sweep", sample=400),
        MeasurementTable.in_module("multicast_schemes*.csv", f"{package}.noc", "multicast_scheme"),
        MeasurementTable.in_module("dram_bandwidth_*.csv", f"{package}.noc", "dram_bandwidth"),
        MeasurementTable.in_module("gemm_tuned*.csv", f"{package}.gemm", "gemm"),
    ]
