import json

import numpy as np
import pytest
from ggml.dumps import Dump, bits, layers, write_gguf

import tiletick
from tiletick.cli import main
from tiletick.frontends.ggml.llama.driver import Batch, plan_batches
from tiletick.sim.io.source import InputError

RNG = np.random.default_rng(0)
X = RNG.standard_normal((3, 64)).astype(np.float32)
W = {f"blk.{n}.ffn_up.weight": (RNG.standard_normal((64, 64)) / 8).astype(np.float16) for n in range(3)}


def run(dump, backend=(), **options):
    return tiletick.simulate(text=dump.text(), backend=dict(backend), **options).to_json()


@pytest.mark.parametrize("backend", ["weight_nz=on", "weight_nz=off", "pr21204=before", "cann=off"])
def test_outputs_are_saved_under_their_names(backend, tmp_path, capsys):
    (graph := tmp_path / "g.jsonl").write_text(layers(3, X).text())
    weights = write_gguf(tmp_path / "m.gguf", W)
    words = ["run", graph, "--weights", weights, "--save-outputs", tmp_path / "out", "--backend", backend]
    assert main(list(map(str, words))) == 0
    want = X
    for weight in W.values():
        want = np.logaddexp(0, want @ weight.T.astype(np.float32))
    np.testing.assert_allclose(np.load(tmp_path / "out/result_output.npy"), want, atol=5e-3)
    assert "tokens/s" in capsys.readouterr().out


def test_the_parts_add_up():
    result = run(layers(3, X), {"pr21204": "before"})
    (test,) = result["tests"]
    total = pytest.approx(result["time_us"], abs=0.02)
    assert sum(entry["time_us"] for entry in result["launches"]) == total
    assert sum(result["time_by_op"].values()) == total
    assert sum(result["time_by_layer"].values()) == total
    assert sum(test["time_by_cause"].values()) == total
    assert {call: share["kernels"] for call, share in test["time_by_call"].items()} == {"Cast": 6, "Mm": 3}
    in_kernels = sum(share["kernel_us"] for share in test["time_by_call"].values())
    assert in_kernels == pytest.approx(test["time_by_cause"]["kernels"], abs=0.02)
    assert 3e6 / result["tokens_per_s"] == total
    assert list(result["time_by_layer"]) == ["input", "0", "1", "2", "output"]
    assert result["memory"]["weights"] == 3 * 64 * 64 * 2


def test_each_distinct_op_is_simulated_once():
    timelines = tiletick.simulate(text=layers(3, X).text()).timelines
    assert [timeline.name.split()[0] for timeline in timelines] == ["Cast", "Mm", "Cast", "Softplus"] * 3
    assert timelines[1:5] == timelines[5:9]


@pytest.mark.parametrize(
    ("kind", "batch", "calls"),
    [
        ("f16", 1, ["Cast f16[3x64]", "Mm f16[3x32]", "Cast f32[3x32]"]),
        ("f32", 1, ["Cast f16[3x64]", "Cast f16[32x64]", "Mm f16[3x32]", "Cast f32[3x32]"]),
        ("f16", 2, ["Cast f32[2x32x64]", "Matmul f32[2x3x32]"]),
        ("f32", 2, ["Matmul f32[2x3x32]"]),
    ],
)
def test_a_lone_matrix_is_multiplied_in_f16_and_a_batch_in_f32(kind, batch, calls):
    dump = Dump()
    weight, x = dump.weight("w", (64, 32, batch), kind), dump.input(np.stack([X] * batch))
    dump.add("MUL_MAT", (32, 3, batch), weight, x)
    assert [each.name.partition(" from")[0] for each in tiletick.simulate(text=dump.text()).timelines] == calls


def test_a_fallback_costs_its_transfers_and_the_hosts_time():
    host = {"transfer_us": 100, "link_gb_per_s": 0.768, "host_node_us": 7, "host_gb_per_s": 0.512}
    (test,) = run(layers(3, X, device="cann-pre21204"), host)["tests"]
    assert (test["cpu_ops"], test["copies"]) == ({"SOFTPLUS": 3}, 6)
    assert test["time_by_cause"]["transfers"] == pytest.approx(6 * (100 + 1))  # X has 768 bytes
    assert test["time_by_cause"]["CPU nodes"] == pytest.approx(3 * (7 + 3))


def test_one_rewrite_can_be_switched_alone():
    before = layers(3, X, device="cann-pre21204")
    (compared,) = run(before, compare_rewrites=True)["rewrites"]
    alone = run(before, {"softplus": "on"})
    assert compared["tests"] == [{"test": "pp3", "tokens_per_s": alone["tokens_per_s"], "cpu_nodes": 0}]
    assert alone["tokens_per_s"] == run(layers(3, X))["tokens_per_s"] > run(before)["tokens_per_s"]


def test_a_slow_host_paces_eager_launches_but_not_a_replayed_graph():
    def time_us(**backend):
        return run(layers(3, X), backend)["time_us"]

    assert time_us(acl_graph="off", launch_us=200) - time_us(acl_graph="off", launch_us=100) == pytest.approx(12 * 100)
    assert time_us(launch_us=200) == time_us(launch_us=100)


@pytest.mark.parametrize(("capacity", "mode"), [(3, "replayed"), (2, "captured")])
def test_more_splits_than_the_graph_cache_holds_are_captured_every_time(capacity, mode):
    (test,) = run(layers(3, X, steps=10), {"pr21204": "before", "graph_cache": capacity})["tests"]
    assert (test["splits"], test["tokens"]) == ({"cpu": 3, mode: 3}, 30)


@pytest.mark.parametrize(("read_again", "calls"), [(False, ["AddRmsNorm"]), (True, ["Add", "RmsNorm", "Add"])])
def test_a_sum_is_fused_only_if_the_norm_alone_reads_it(read_again, calls):
    dump = Dump()
    total = dump.add("ADD", (64, 3), dump.input(X), dump.input(2 * X))
    last = dump.add("RMS_NORM", (64, 3), total, params=[bits(1e-6)], name="y", flags=2)
    if read_again:
        dump.add("ADD", (64, 3), total, last)
    result = tiletick.simulate(text=dump.text(), backend={"fusion": True})
    assert [timeline.name.split()[0] for timeline in result.timelines] == calls
    np.testing.assert_allclose(result.outputs["y"], X / np.sqrt((X * X).mean(1, keepdims=True)), atol=1e-5)


def test_an_op_that_is_not_modelled_is_named():
    dump = layers(1, X)
    dump.add("IM2COL", (64, 3), 3)
    result = run(dump)
    assert "IM2COL (first at <text>:6) is not modelled" in " ".join(result["unchecked"])
    assert [entry["name"] for entry in result["launches"] if entry["time_us"] is None] == ["IM2COL"]


def test_a_model_larger_than_the_device_is_a_warning():
    (finding,) = run(layers(3, X), figures={"hbm.capacity": 20_000})["findings"]
    assert (finding["kind"], finding["severity"]) == ("memory", "warning")


def test_the_report_links_ops_to_their_launches_and_keeps_names_as_text(tmp_path):
    from tiletick.traces.viewer.account import account_sections

    dump = layers(3, X, model="<b>m</b>")
    dump.rows[2]["name"] = '"><script>'
    result = tiletick.simulate(text=dump.text())
    html = "".join(section.body for section in account_sections(result.account, result.timelines))
    assert 'data-launch="2"' in html
    assert "&quot;&gt;&lt;script&gt;" in html
    assert "<script>" not in html
    result.save(tmp_path)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event.get("cat") == "launch" for event in events) == 12


def test_batches_are_those_of_llama_bench():
    assert plan_batches(600, 300) == [
        Batch("pp600", 512, 0),
        Batch("pp600", 88, 512),
        Batch("tg300", 1, 0, 256),
        Batch("tg300", 1, 256, 44),
    ]
    assert [batch.cache_length for batch in plan_batches(600, 300)] == [512, 768, 256, 512]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("m.gguf", "none on the PATH; install it with `micromamba"),
        ("m.gguf --llama-cpp nowhere", "no lib/libllama.so in"),
        ("m.gguf --llama-cpp other", "Release 9222 is needed"),
        ("m.gguf --prompt -1", "from 0"),
        ("m.gguf --generate 1000000", "raise it with --max-operations"),
        ("m.gguf --weights m.gguf", "only timed"),
        ("page.gguf", "is not a GGUF file"),
        ("ggml:gpt", "there are: ggml:llama3-8b"),
        ("ggml:llama3-8b --prompt 100", "other lengths need its GGUF file"),
        ("g.jsonl --prompt 8", "--prompt is for a GGUF file"),
        ("g.jsonl --save-outputs out", "--weights"),
        ("g.jsonl --weights m.gguf", "g.jsonl:6: error: m.gguf has no tensor `blk.1.ffn_up.weight`"),
        ("g.jsonl --weights cut.gguf", "truncated or damaged GGUF"),
        ("g.jsonl --backend fusoin=on", "did you mean `fusion`"),
        ("g.jsonl --backend host_gflops=0", "above 0"),
        ("g.jsonl --backend flash_attention=off", "needs the model's GGUF file"),
    ],
)
def test_bad_usage_says_what_to_do(words, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("TILETICK_LLAMA", raising=False)
    model = write_gguf(tmp_path / "m.gguf", dict(list(W.items())[:1]))
    (tmp_path / "cut.gguf").write_bytes(model.read_bytes()[:500])
    (tmp_path / "page.gguf").write_text("<html>")
    (tmp_path / "g.jsonl").write_text(layers(2, X).text())
    (tmp_path / "other/lib").mkdir(parents=True)
    (tmp_path / "other/lib/libllama.so").touch()
    assert main(["run", *words.split()]) == 2
    assert cause in capsys.readouterr().err


def test_a_decode_graph_reads_the_cache_that_its_prefill_filled(tmp_path):
    def accumulating(**header):
        dump = Dump(**header)
        cache = dump.add("NONE", (64, 3), name="cache", leaf="state")
        dump.add("ADD", (64, 3), cache, dump.input(X), view=[cache, 0], name="y")
        return dump.text()

    (decode := tmp_path / "m.tg.jsonl").write_text(accumulating(n_past=3))
    with pytest.raises(InputError, match="--prefill"):
        tiletick.simulate(decode)
    (tmp_path / "m.pp3.jsonl").write_text(accumulating(n_tokens=3))
    np.testing.assert_array_equal(tiletick.simulate(decode).outputs["y"], 2 * X)
