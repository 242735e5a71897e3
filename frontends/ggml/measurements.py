"""llama.cpp's published speeds on Ascend."""

import re
from math import prod

from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Bench, Measurement, NotModelled, Prediction

MODELS = {("Qwen2/2.5-0.5B", "F16"): "ggml:qwen2.5-0.5b", ("Qwen3-32B", "Q8_0"): "ggml:qwen3-32b-q8_0"}
TARGETS = {"910B4": "Ascend910B4", "910B": "Ascend910B3"}
"""The source does not say which 910B. The model needs one with 64 GB."""
FIRST_ACL_GRAPH = "2025-08-04"
MEMSET_BYTES_PER_S = 20e9
"""Of aclrtMemset. Fitted to the fixed part of the prefill times in llama.cpp's pull request 13627."""


def speed(row: Measurement, bench: Bench) -> Prediction:
    if row["grade"] != "A":
        raise NotModelled("it does not name its chip, model and type, or is obsolete")
    if row["chip"] not in TARGETS:
        raise NotModelled(f"there is no target for the {row['chip']}")
    if not (model := MODELS.get((row["model"], row["quant"]))):
        raise NotModelled("there is no graph of the model")
    tokens, sequences, prefill = int(row.number("n_tokens")), int(row.number("n_seqs")), row["phase"] == "pp"
    # Graphs are of one sequence, so several are taken as one batch of as many tokens.
    prompt, generate = (tokens * sequences, 0) if prefill else (sequences, 0) if sequences > 1 else (0, tokens)
    backend = {"pr21204": "before", "acl_graph": row["date"] >= FIRST_ACL_GRAPH}
    target = bench.target(TARGETS[row["chip"]])
    try:
        result = bench.simulate(model, b"", target, prompt=prompt, generate=generate, backend=backend)
    except InputError as error:
        raise NotModelled(error.message) from None
    clearing = _cleared_bytes(row) / MEMSET_BYTES_PER_S if prefill else 0
    predicted = (prompt + generate) / (result.time_us / 1e6 + clearing)
    family = f"llama.cpp {row['quant']} {'prefill' if prefill else 'decode'}"
    case = f"{row['model']} {row['phase']}{tokens} x {sequences}"
    return Prediction(row["chip"], family, case, row.number("value"), predicted, "tokens/s", clearing > 0)


def _cleared_bytes(row: Measurement) -> float:
    """llama-batched-bench, as it was in May 2025, starts a prefill's clock and then zeroes the whole F16 KV cache."""
    if not (context := re.search(r"llama-batched-bench -c (\d+)", row["setup"])):
        return 0
    return 2 * 2 * int(context[1]) * prod(map(row.number, ("n_layer", "n_head_kv", "head_dim")))
