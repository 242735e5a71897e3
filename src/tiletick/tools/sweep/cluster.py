"""Runs cases on a Dask cluster. Its workers need tiletick, but none of the client's files."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tiletick.driver.parallel import Worker
from tiletick.sim.io.limits import FILE_SIZE
from tiletick.sim.io.source import InputError, read_bytes
from tiletick.tools.sweep.workers import Answer, died, measure_with

CONNECT_SECONDS = 10


class ClusterWorkers:
    def __init__(self, address: str) -> None:
        try:
            self._dask = import_module("distributed")
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'tiletick[cluster]'") from None
        try:
            self._client = self._dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"there is no Dask scheduler at {address}: {error}") from None
        self._files: dict[str, bytes] = {}
        self._scouted: set[str] = set()

    def run(self, cases: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Answer]]:
        remote = []
        for position, case in enumerate(cases):
            # Only a run shows which files it reads, so the first runs here, and the first with each target file.
            target = case["options"]["target"]
            if self._scouted and (target in self._scouted or not os.path.isfile(target)):
                remote.append(position)
                continue
            with closing(Worker()) as scout:
                answer = measure_with(scout, case)
            self._files |= {path: read_bytes(path) for path in answer["files"]}
            if answer["status"] != "cannot run":
                self._scouted.add(target)
            yield position, answer
        if remote:
            yield from self._run_remotely({position: cases[position] for position in remote})

    def close(self) -> None:
        self._client.close()

    def _run_remotely(self, cases: Mapping[int, dict[str, Any]]) -> Iterator[tuple[int, Answer]]:
        if sum(map(len, self._files.values())) > FILE_SIZE.value:
            raise InputError(FILE_SIZE.refusal("what the input's files hold, to be sent to a cluster,"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a task, unlike scattered data, the files outlive the worker that holds them.
            files = self._client.submit(dict, list(self._files.items()), pure=False)
        here = os.getcwd(), version("tiletick")
        futures = {
            self._client.submit(measure_elsewhere, json.dumps(case), files, *here, pure=False): position
            for position, case in cases.items()
        }
        for future in self._dask.as_completed(futures, loop=self._client.loop):
            try:
                yield futures[future], future.result()
            except self._dask.KilledWorker:
                yield futures[future], died("Dask gave up")
            except InputError:
                raise
            except Exception as error:  # whatever a worker or the connection to it raised
                raise InputError(f"the cluster failed: {error!r}. Finished points are kept") from None


def measure_elsewhere(case: str, files: Mapping[str, bytes], folder: str, release: str) -> Answer:
    """On a Dask worker: lays the client's files out under a scratch root, and runs the case among them."""
    if version("tiletick") != release:
        raise InputError(f"a worker has tiletick {version('tiletick')}, and the client {release}")
    with TemporaryDirectory(prefix="tiletick-") as scratch:
        root = os.path.realpath(scratch)
        for path, data in files.items():
            os.makedirs(os.path.dirname(root + path), exist_ok=True)
            Path(root + path).write_bytes(data)
        os.makedirs(root + folder, exist_ok=True)

        def moved(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: moved(each) for key, each in value.items()}
            if isinstance(value, list):
                return list(map(moved, value))
            is_sent = isinstance(value, str) and os.path.isabs(value) and os.path.normpath(value) in files
            return root + value if is_sent else value

        # Dask's threads share a process, and a Triton run changes its modules and its folder.
        with closing(Worker(root + folder)) as worker:
            answer = measure_with(worker, moved(json.loads(case)))
        return {**json.loads(json.dumps(answer).replace(root, "")), "files": sorted(files)}
