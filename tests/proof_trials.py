"""Sets the proof against real runs, on the programs of `sync_programs`.

A trial changes a program again and again, and keeps each change after which it is still proved. That leads it to the
edge of what the proof accepts, where a fault of the proof would show. The result is then run on all small inputs.
"""

from collections import Counter
from dataclasses import replace
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np
from sync_programs import as_text, generate, mutate

from tiletick import InputError
from tiletick.driver.job import Job
from tiletick.sim.engine.settings import Settings
from tiletick.tools.prove.prover import prove
from tiletick.traces.checks import check_timeline

SMALL = {"n": range(-1, 7), "m": range(-1, 4), "length": range(-1, 4)}
_BLOCKS = 3


class _Launched(Exception):
    pass


def launch_of(text=None, path=None, **options):
    """The first launch of an input, and its target."""

    def stop(launch):
        raise _Launched(launch)

    job = Job(path, {"text": text, **options})
    workload = job.workloads()[0]
    try:
        job.run(workload, {}, watch=stop)
    except _Launched as launched:
        return launched.args[0], job.target(workload)
    raise AssertionError("nothing was launched")


def is_sync_fault(finding):
    """Whether a proof rules it out."""
    if finding.severity != "error" or finding.kind not in ("race", "deadlock", "flag"):
        return False
    is_global = finding.details.get("space") == "GM"
    return not is_global or (
        "between blocks" not in finding.message
        and "between cores" in finding.message
        and "work" in finding.details["buffers"][0]
    )


class Subject:
    def __init__(self, program):
        self.text, self.unknowns = as_text(program)
        self.launch, self.target = launch_of(self.text)
        self.is_proved = prove(self.launch, self.target).holds

    def first_failure(self, tally):
        """The first small input on which a run has a sync fault, and that fault."""
        lengths = self.launch.arguments[2]
        blocks = _BLOCKS if "block" in self.unknowns else 1
        for n, m, length in product(*(values if name in self.unknowns else [0] for name, values in SMALL.items())):
            buffers = [buffer.blank() for buffer in self.launch.buffers]
            (holder,) = (buffer for buffer in buffers if buffer.allocation is lengths.allocation)
            holder.memory.write(lengths, np.full(4, length, np.int32))
            launch = replace(self.launch, blocks=blocks, buffers=buffers, arguments=[n, m, *self.launch.arguments[2:]])
            try:
                timeline = self.target.simulate(launch, Settings(values="length" in self.unknowns, exact=True))
            except InputError:
                tally["refused runs"] += 1
                continue
            tally["runs"] += 1
            findings = check_timeline(timeline, notes=False).findings
            for finding in filter(is_sync_fault, findings):
                also = " (with a bounds error)" if any(each.kind == "bounds" for each in findings) else ""
                return f"n={n}, m={m}, length={length}, {blocks} blocks{also}: {finding.message}"
        return None


class FalseProof(NamedTuple):
    seed: int
    failure: str
    text: str


def trial(seed, tally: Counter, changes=10):
    """Returns a FalseProof if it finds one."""
    random = Random(seed)
    program = generate(random)
    first = kept = Subject(program)
    tally["programs"] += 1
    tally["proved"] += first.is_proved
    rejected = None if first.is_proved else first
    for _ in range(changes if first.is_proved else 0):
        mutant = mutate(program, random)
        try:
            subject = Subject(mutant)
        except InputError:
            continue
        tally["programs"] += 1
        tally["proved"] += subject.is_proved
        if subject.is_proved:
            program, kept = mutant, subject
        else:
            rejected = subject
    if rejected and (rejected is first or seed % 4 == 0):  # to show that the runs can fail, and what the proof misses
        tally["not proved, and run"] += 1
        tally["not proved, and fail"] += rejected.first_failure(tally) is not None
    if not kept.is_proved:
        return None
    tally["proved, and run"] += 1
    failure = kept.first_failure(tally)
    tally["proved, and fail"] += failure is not None
    return failure and FalseProof(seed, failure, kept.text)
