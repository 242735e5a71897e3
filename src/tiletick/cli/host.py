"""The `CommandHost` that a plugin's command is handed."""

from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from tiletick import api
from tiletick.cli import options, progress, report
from tiletick.cli.run import add_arguments, simulated
from tiletick.driver.job import Job
from tiletick.driver.result import Result
from tiletick.driver.sync_evidence import RunEvidence
from tiletick.plugins import Plugins
from tiletick.sim.io.source import Site
from tiletick.sim.protocols import Exploration, InputJob, RunResult, Target, Unproved, Workload


class Host:
    """The protocols show a command only part of a job or a result. What it hands back is the whole, hence the casts."""

    add_input_options = staticmethod(options.add_input_options)
    add_run_arguments = staticmethod(add_arguments)
    add_vary_option = staticmethod(options.add_vary_option)
    add_json_option = staticmethod(options.add_json_option)
    options_of = staticmethod(options.options_of)
    simulate = staticmethod(api.simulate)
    check = staticmethod(api.check)
    evidence = staticmethod(RunEvidence)
    print_error = staticmethod(report.print_error)
    progress_bar = staticmethod(progress.progress_bar)

    def run(self, arguments: Namespace, simulate: Callable[..., RunResult]) -> Result:
        return simulated(arguments, cast(Callable[..., Result], simulate))

    def target(self, name: str | Path) -> Target:
        return Plugins().target(name)

    def job(self, path: str | Path | None = None, **options: Any) -> Job:
        return Job(path, options)

    def explore(self, job: InputJob, workload: Workload, vary: Mapping[str, Iterable[int]]) -> Exploration:
        from tiletick.tools.prove.search.explore import explore

        outcome, _, tried, proofs = explore(cast(Job, job), workload, vary)
        assert outcome.verdict
        return Exploration(outcome.findings, tried, outcome.verdict, proofs.doubts)

    def prove(self, job: InputJob, workload: Workload, without: Collection[Site] = ()) -> Sequence[Unproved]:
        from tiletick.tools.prove.search.proofs import prove_workload

        return prove_workload(cast(Job, job), workload, without)

    def print_result(self, result: RunResult, *, as_json: bool, timing: bool) -> int:
        return report.print_result(cast(Result, result), as_json=as_json, timing=timing)
