"""Our tokens/s beside the published 910B speeds of grade A. Needs the reference data and llama.cpp 9222.

python benchmarks/ggml_accuracy.py [SHARED [LLAMA_PREFIX]]
"""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import tiletick

PRESETS = {"Qwen2/2.5-0.5B": "qwen2.5-0.5b", "Qwen3-32B": "qwen3-32b"}
TARGETS = {"910B4": "Ascend910B4", "910B": "Ascend910B3"}
"""The source does not say which 910B. The model needs one with 64 GB."""
FIRST_ACL_GRAPH = "2025-08-04"


def predicted(row: dict[str, str], model: Path, prefix: str | None) -> float:
    tokens, sequences = int(row["n_tokens"]), int(row["n_seqs"])
    # Graphs are of one sequence, so several are taken as one batch of as many tokens.
    if row["phase"] == "pp" or sequences > 1:
        prompt, generate = (tokens if row["phase"] == "pp" else 1) * sequences, 0
    else:
        prompt, generate = 0, tokens
    backend = {"pr21204": "before", "acl_graph": row["date"] >= FIRST_ACL_GRAPH}
    result = tiletick.simulate(
        model, target=TARGETS[row["chip"]], prompt=prompt, generate=generate, backend=backend, llama_cpp=prefix
    )
    return float(result.to_json()["tokens_per_s"])


def main(shared: str = str(Path(__file__).parents[2] / "shared"), prefix: str | None = None) -> None:
    with open(Path(shared, "ggml/measurements/llama-cpp-cann.csv"), newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["grade"] == "A" and row["chip"] in TARGETS]
    print("| Model | Chip | Test | Sequences | Published | tiletick | Error |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for row in rows:
            preset, kind = PRESETS[row["model"]], row["quant"]
            recipe = [sys.executable, f"{shared}/ggml/make_models.py", folder, preset, "--type", kind]
            subprocess.run(recipe, check=True, capture_output=True)
            ours, theirs = predicted(row, Path(folder, f"{preset}-{kind.lower()}.gguf"), prefix), float(row["value"])
            cells = f"{row['model']} {kind}", row["chip"], row["phase"] + row["n_tokens"], row["n_seqs"]
            print("|", " | ".join(cells), f"| {theirs:,.1f} | {ours:,.1f} | {ours / theirs - 1:+.0%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
