"""What plugins provide, and what they are handed.

Every plugin imports this package at every start, even for `tiletick --help`. So it imports the rest of the simulator,
and with that numpy, only for type checking.
"""

import pluggy

from tiletick.sim.protocols.commands import (
    SYNC_KINDS,
    Command,
    CommandHost,
    Exploration,
    InputJob,
    RunResult,
    SyncEvidence,
    Unproved,
    Verdict,
)
from tiletick.sim.protocols.frontends import Background, Frontend, Request, Runner, Scalars, Timing, Workload
from tiletick.sim.protocols.measurements import (
    Bench,
    Measurement,
    MeasurementTable,
    NotModelled,
    Prediction,
    ProfiledOp,
)
from tiletick.sim.protocols.options import Option
from tiletick.sim.protocols.results import Attachment, Exporter, Picture, RunObserver
from tiletick.sim.protocols.targets import Machine, Target

__all__ = [
    "SYNC_KINDS",
    "Attachment",
    "Background",
    "Bench",
    "Command",
    "CommandHost",
    "Exploration",
    "Exporter",
    "Frontend",
    "InputJob",
    "Machine",
    "Measurement",
    "MeasurementTable",
    "NotModelled",
    "Option",
    "Picture",
    "Prediction",
    "ProfiledOp",
    "Request",
    "RunObserver",
    "RunResult",
    "Runner",
    "Scalars",
    "SyncEvidence",
    "Target",
    "Timing",
    "Unproved",
    "Verdict",
    "Workload",
    "hookimpl",
]

hookimpl = pluggy.HookimplMarker("tiletick")
