"""Reads the times of single instructions from a result."""

from typing import NamedTuple

from tiletick import kit

QUICK = {"exact": True, "values": False, "notes": False}


class Step(NamedTuple):
    """One instruction. Its times are those of docs/timeline-format.md."""

    name: str
    pipe: str
    block: int
    core: str
    issue: int
    start: int
    end: int
    done: int

    @property
    def busy(self):
        return self.end - self.start

    @property
    def latency(self):
        return self.done - self.end

    @property
    def duration(self):
        return self.done - self.start


class Probe:
    def __init__(self, result):
        self.result = result
        self.cycles = result.cycles
        timeline = result.timelines[-1]
        issue, done = timeline.rows.issue.tolist(), timeline.rows.done.tolist()
        self.steps = [
            Step(row.name, row.pipe, row.block, row.core, issue[row.number], row.start, row.end, done[row.number])
            for row in kit.rows(timeline)
        ]
        self.carried = {link.name: link.carried for link in timeline.links}

    def all(self, name=None, **wanted):
        """The steps with these fields, by block and in program order."""
        wanted |= {"name": name} if name else {}
        found = [step for step in self.steps if all(getattr(step, key) == value for key, value in wanted.items())]
        assert found, f"no step has {wanted} among {sorted({(step.name, step.pipe) for step in self.steps})}"
        return found

    def one(self, name=None, **wanted):
        (step,) = self.all(name, **wanted)
        return step

    def note(self, step):
        """Why the step is slower than its size suggests."""
        timeline = self.result.timelines[-1]
        return timeline.forms[timeline.rows.form[self.steps.index(step)]].note

    def work(self, step):
        """Its arithmetic operations."""
        return self.result.timelines[-1].rows.work[self.steps.index(step)]

    def peak(self, pipe):
        return next(spec.peak for spec in self.result.timelines[-1].hardware.pipes if spec.name == pipe)
