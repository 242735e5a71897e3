"""llama.cpp's published speeds on Ascend. Nothing was fitted to them."""

from tiletick.accuracy.bench import simulate, target_named
from tiletick.accuracy.rows import NotModelled, Prediction, Row

MODELS = {("Qwen2/2.5-0.5B", "F16"): "qwen2.5-0.5b", ("Qwen3-32B", "Q8_0"): "qwen3-32b-q8_0"}
"""The bundled graphs."""
TARGETS = {"910B4": "Ascend910B4", "910B": "Ascend910B3"}
"""The source does not say which 910B. The model needs one with 64 GB."""
FIRST_ACL_GRAPH = "2025-08-04"


def speed(row: Row) -> Prediction:
    """Other batches than a decode of one sequence need llama.cpp, and the model's GGUF file beside the table."""
    if row["grade"] != "A":
        raise NotModelled("it does not name its chip, model and type, or is obsolete")
    if row["chip"] not in TARGETS:
        raise NotModelled(f"there is no target for the {row['chip']}")
    if not (model := MODELS.get((row["model"], row["quant"]))):
        raise NotModelled("there is no graph of the model")
    tokens, sequences = int(row.number("n_tokens")), int(row.number("n_seqs"))
    name, head, prompt, generate = f"ggml:{model}", b"", 0, tokens
    if row["phase"] == "pp" or sequences > 1:
        file = row.file.with_name(f"{model.removesuffix('-q8_0')}-{row['quant'].lower()}.gguf")
        if not file.is_file():
            raise NotModelled(f"its batch needs llama.cpp, and {file.name} beside the table")
        with file.open("rb") as opened:
            name, head = str(file), opened.read(4)  # the frontend reads the rest itself
        # Graphs are of one sequence, so several are taken as one batch of as many tokens.
        prompt, generate = (tokens if row["phase"] == "pp" else 1) * sequences, 0
    backend = {"pr21204": "before", "acl_graph": row["date"] >= FIRST_ACL_GRAPH}
    result = simulate(name, head, target_named(TARGETS[row["chip"]]), prompt=prompt, generate=generate, backend=backend)
    assert result.account
    family = f"llama.cpp {row['quant']} {'prefill' if row['phase'] == 'pp' else 'decode'}"
    case = f"{row['model']} {row['phase']}{tokens} x {sequences}"
    predicted = float(result.account.details["tokens_per_s"])
    return Prediction(row["chip"], family, case, row.number("value"), predicted, "tokens/s", False)
