"""Holds what a plugin hands over to its contract, at the point where the plugin can still be named."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

import numpy as np

from tiletick.plugins.offers import require_methods
from tiletick.plugins.registry import ContractError, Plugin, listed
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.settings import CustomOp
from tiletick.sim.io.source import Site
from tiletick.sim.protocols import Attachment, Prediction, ProfiledOp, Workload
from tiletick.sim.timeline.advice import Advice
from tiletick.sim.timeline.findings import Finding, Label, Severity
from tiletick.sim.timeline.record import Timeline


def is_site(site: object) -> bool:
    return isinstance(site, Site) and list(map(type, site)) == [str, int, int, str] and min(site[1:3]) >= 0


def checked_findings(found: object, timeline: Timeline) -> list[Finding]:
    return [_checked_finding(finding, timeline) for finding in listed(found, Finding)]


def _checked_finding(finding: Finding, timeline: Timeline) -> Finding:
    """A copy, as it would come back from a saved timeline."""
    if finding.severity not in get_args(Severity):
        raise ContractError(f"a severity is one of {', '.join(get_args(Severity))}, not {finding.severity!r}")
    texts = [finding.kind, finding.message, finding.fix, *finding.notes]
    if not all(isinstance(text, str) for text in texts) or not isinstance(finding.notes, list):
        raise ContractError("a finding's kind, message and fix are strings, and its notes are a list of them")
    if not isinstance(finding.count, int) or not isinstance(finding.details, dict):
        raise ContractError("a finding's count is an int, and its details are a dict")
    for label in finding.labels:
        if not (isinstance(label, Label) and is_site(label.site) and isinstance(label.text, str)):
            raise ContractError(f"a finding's labels are like Label(Site(file, line), text), not {label!r}")
        if label.row not in range(-1, len(timeline)):
            raise ContractError(f"a label names row {label.row!r} of a timeline that has {len(timeline)}")
    copy = Finding.from_json(json.loads(json.dumps(finding.to_json(), allow_nan=False, default=_plain)))
    hash(copy.identity)
    return copy


def checked_advice(found: object) -> list[Advice]:
    return [_checked_advice(advice) for advice in listed(found, Advice)]


def _checked_advice(advice: Advice) -> Advice:
    if not all(isinstance(text, str) for text in (advice.evidence, advice.change, advice.topic)):
        raise ContractError("the evidence, the change and the topic of advice are strings")
    if not all(map(is_site, sites := list(advice.sites))) or not isinstance(advice.point, int | None):
        raise ContractError("advice has a number or None for its point, and a list of Site for its sites")
    if not math.isfinite(advice.speedup):
        raise ContractError(f"a speedup of {advice.speedup} means nothing")
    return advice._replace(sites=sites, speedup=float(advice.speedup), bound=bool(advice.bound))


def checked_attachment(plugin: Plugin, attachment: object) -> Attachment | None:
    if attachment is None:
        return None
    if not isinstance(attachment, Attachment):
        raise ContractError(f"it gave {type(attachment).__name__}, not an Attachment")
    details = json.loads(json.dumps(dict(attachment.details), allow_nan=False, default=_plain))
    blamed = [each._replace(draw=plugin.blamed(f"drawing {each.name}")(each.draw)) for each in attachment.pictures]
    return attachment._replace(details=details, pictures=blamed)


def checked_prediction(prediction: object) -> Prediction:
    if not isinstance(prediction, Prediction):
        raise ContractError(f"it gave {type(prediction).__name__}, not a Prediction")
    chip, family, case, measured, predicted, unit, fitted = prediction
    if not all(isinstance(text, str) for text in (chip, family, case, unit)):
        raise ContractError("the chip, the family, the case and the unit of a prediction are strings")
    if not (0 < measured < math.inf and 0 <= predicted < math.inf):
        raise ContractError(f"{predicted} cannot be scored against a measurement of {measured}")
    return prediction._replace(measured=float(measured), predicted=float(predicted), fitted=bool(fitted))


def checked_profile(rows: object) -> list[tuple[ProfiledOp, float]]:
    pairs = listed(rows)
    for op, measured_us in pairs:
        require_methods(op, "a profiled op", "time_us", "__hash__")
        if not 0 < measured_us < math.inf:
            raise ContractError(f"a duration of {measured_us} cannot be fitted to")
    return pairs


def _plain(value: Any) -> Any:
    """Checks work on numpy's columns, so its numbers are let through."""
    if not hasattr(value, "tolist"):
        raise ContractError(f"details must be plain JSON, not {type(value).__name__}")
    return value.tolist()


def guarded_op(plugin: Plugin, name: str, op: object) -> CustomOp:
    if not isinstance(op, CustomOp) or not all(map(callable, op)):
        raise ContractError(f"it gave {type(op).__name__}, not a CustomOp of two functions")

    def compute(inputs: Sequence[Any], outputs: Sequence[Array]) -> list[Array]:
        with plugin.blamed(f"computing {name}"):
            results = list(op.compute(inputs, outputs))
            fitted = [np.broadcast_to(new, old.shape).astype(old.dtype) for new, old in zip(results, outputs)]
            return fitted if len(results) == len(outputs) else results

    def cycles(inputs: Sequence[Any], outputs: Sequence[Any]) -> int:
        with plugin.blamed(f"timing {name}"):
            return int(op.cycles(inputs, outputs))

    return CustomOp(compute, cycles)


def checked_workloads(loaded: object) -> list[Workload]:
    workloads: list[Workload] = listed(loaded, Workload)
    if not workloads:
        raise ContractError("it gave no workload")
    for workload in workloads:
        if not isinstance(workload.label, str) or not isinstance(workload.target, str | None):
            raise ContractError("a workload's `label` is a string, and its `target` a string or None")
    return workloads


def checked_outputs(outputs: object) -> Mapping[str, Callable[[], Array]]:
    if not isinstance(outputs, Mapping) or not all(map(callable, outputs.values())):
        raise ContractError("`run` must return a dict of functions, which give the outputs")
    return outputs
