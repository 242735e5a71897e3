"""Every public name of the kit."""

from tiletick.kit.machines import MachineBuilder, PipeOp, PipeTarget
from tiletick.kit.scripts import Launched, launch, script
from tiletick.kit.sketch import check, describe, simulate
from tiletick.kit.streams import StreamBuilder, StreamProgram
from tiletick.kit.timeline_rows import Row, rows
from tiletick.kit.workloads import workload
from tiletick.sim.account import Table
from tiletick.sim.advice.study import Study
from tiletick.sim.dtypes import BF16, F16, F32, I8, I16, I32, I64, DType
from tiletick.sim.engine.settings import CustomOp
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.fields import Attribute, Mode, Operand
from tiletick.sim.machine.figures import Figures
from tiletick.sim.protocols import (
    Attachment,
    Bench,
    Command,
    CommandHost,
    Exporter,
    Frontend,
    Machine,
    Measurement,
    MeasurementTable,
    NotModelled,
    Option,
    Picture,
    Prediction,
    ProfiledOp,
    Request,
    Runner,
    RunObserver,
    Target,
    Workload,
    hookimpl,
)
from tiletick.sim.tile.builder import Builder as TileBuilder
from tiletick.sim.tile.builder import Expr
from tiletick.sim.tile.program import TileProgram
from tiletick.sim.timeline.advice import Advice
from tiletick.sim.timeline.findings import Finding, Label
from tiletick.sim.timeline.record import Timeline

__all__ = [
    "BF16", "F16", "F32", "I8", "I16", "I32", "I64",
    "Advice", "Attachment", "Attribute", "Bench", "Command", "CommandHost", "CustomOp", "DType", "Exporter", "Expr",
    "Figures", "Finding", "Frontend", "InputError", "Label", "Launched", "Machine", "MachineBuilder", "Measurement",
    "MeasurementTable", "Mode", "NotModelled", "Operand", "Option", "Picture", "PipeOp", "PipeTarget", "Prediction",
    "ProfiledOp", "Request", "Row", "RunObserver", "Runner", "Site", "StreamBuilder", "StreamProgram", "Study", "Table",
    "Target", "TileBuilder", "TileProgram", "Timeline", "Workload",
    "check", "describe", "hookimpl", "launch", "rows", "script", "simulate", "workload",
]  # fmt: skip
