"""All that a plugin needs, in one place. docs/plugins.md and docs/builders.md list what is promised."""

from tiletick.kit.rows import Row, Study, rows
from tiletick.kit.sketch import check, describe, simulate
from tiletick.kit.streams import StreamBuilder, StreamProgram
from tiletick.kit.workloads import workload
from tiletick.sim.advice import Advice
from tiletick.sim.dtypes import BF16, F16, F32, I8, I16, I32, I64, DType
from tiletick.sim.findings import Finding, Label
from tiletick.sim.protocols import CustomOp, Exporter, Frontend, Request, Workload, hookimpl
from tiletick.sim.source import InputError, Site
from tiletick.sim.tiles.builder import Builder as TileBuilder
from tiletick.sim.tiles.builder import Expr
from tiletick.sim.tiles.program import TileProgram
from tiletick.sim.timeline import Timeline

__all__ = [
    "BF16", "F16", "F32", "I8", "I16", "I32", "I64",
    "Advice", "CustomOp", "DType", "Exporter", "Expr", "Finding", "Frontend", "InputError", "Label", "Request", "Row",
    "Site", "StreamBuilder", "StreamProgram", "Study", "TileBuilder", "TileProgram", "Timeline", "Workload",
    "check", "describe", "hookimpl", "rows", "simulate", "workload",
]  # fmt: skip
