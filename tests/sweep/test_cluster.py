"""Sweeps on a Dask cluster that listens on loopback only."""

import os
import socket
import threading
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.cluster
AXES = "--vary", "BLOCK=256,2048,65536", "--vary", "autosync=graph,off"


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch, here):
    from distributed import LocalCluster

    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=scheduler
    ) as cluster:
        monkeypatch.chdir(here)
        yield cluster


def test_dask_equals_serial(sweep, scattered, cluster):
    sweep(*scattered, *AXES, "-o", "serial", drawn=True)
    sweep(*scattered, *AXES, "-o", "dask", "--scheduler", cluster.scheduler_address, drawn=True)
    for name in ("sweep.json", "sweep.csv", "sweep.png", "best.json"):
        assert Path("serial", name).read_bytes() == Path("dask", name).read_bytes()
    assert cluster.scheduler.task_prefixes["measure_elsewhere"].state_counts["memory"] == 6
    assert sweep(*scattered, *AXES, "-o", "dask")["simulated"] == 0


def test_a_killed_dask_worker_loses_nothing(sweep, scattered, cluster):
    killed = []

    def kill_a_busy_worker():
        for _ in range(6000):
            for state in list(cluster.scheduler.workers.values()):
                if any("measure_elsewhere" in str(task.key) for task in list(state.processing)):
                    killed.append(cluster.workers[state.name].pid)
                    return os.kill(killed[0], 9)
            time.sleep(0.01)
        return None

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    result = sweep(*scattered, *AXES, "--scheduler", cluster.scheduler_address)
    killer.join()
    assert killed
    assert result["points"] == sweep(*scattered, *AXES, "--fresh")["points"]


def test_no_scheduler(sweep, scattered, monkeypatch):
    monkeypatch.setattr("tiletick.tools.sweep.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask scheduler" in sweep(*scattered, *AXES, "--scheduler", address, status=2)["error"]
