"""Fuzzes every reader, through to the simulation. TILETICK_DAMAGED=2000 makes it a long campaign."""

import os
import random
import re
from pathlib import Path

import pytest
from inputs import damage
from inputs.commands import HALVE, MAPPED, PRODUCT, SAMPLES, run

COPIES = int(os.environ.get("TILETICK_DAMAGED", "12"))
CASES = [
    (damage.mlir, "halve.mlir", f"check {HALVE}"),
    (damage.json_file, "halve.json", f"run {HALVE} --save-outputs out"),
    (damage.raw, "x.npy", f"run {HALVE}"),
    (damage.json_file, "product.json", f"run {PRODUCT} --target ivcore11"),
    (damage.target_file, "target.toml", f"run {HALVE} --target target.toml"),
    (damage.target_file, "array.toml", f"run {PRODUCT} --target array.toml"),
    (damage.json_file, "mapping.json", f"run {MAPPED}"),
    (damage.json_file, "baseline.json", f"check {HALVE} --baseline baseline.json"),
    (damage.json_lines, "graph.jsonl", "run graph.jsonl"),
    (damage.json_file, "trace.json", "run trace.json"),
    (damage.table, "op_summary.csv", "run op_summary.csv"),
    (damage.timeline, "ascend.npz", "check ascend.npz --json"),
    (damage.timeline, "array.npz", "diff array.npz array.npz"),
    (damage.timeline, "gpu.npz", "export gpu.npz --format trace -o out"),
]


@pytest.mark.parametrize(("change", "name", "command"), CASES, ids=[name for _, name, _ in CASES])
def test_a_damaged_file_runs_or_is_refused_by_name(change, name, command):
    assert run(command).status != 2
    for seed in range(COPIES):
        rng = random.Random(seed)
        Path(name).write_bytes((damage.raw if rng.random() < 0.1 else change)((SAMPLES / name).read_bytes(), rng))
        status, _, err = run(command)
        assert status in (0, 1) or re.match(r"[\w./]+(:\d+)*: error: ", err), (seed, err)
        assert "out of memory" not in err, seed
