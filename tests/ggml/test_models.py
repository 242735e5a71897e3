"""Whole models, against what llama.cpp itself computed and scheduled."""

import gzip
import json
import subprocess
import sys
from collections import Counter
from functools import partial

import numpy as np
import pytest

import tiletick
from tiletick.driver.simulation import Simulation
from tiletick.frontends.ggml.backend import Backend
from tiletick.frontends.ggml.dump import read_graphs
from tiletick.frontends.ggml.inputs import read_input
from tiletick.frontends.ggml.llama.driver import Batch, Order, dump_graphs
from tiletick.frontends.ggml.placement import split_graph
from tiletick.frontends.ggml.support import cann_takes
from tiletick.frontends.ggml.workload import ModelWorkload
from tiletick.plugins import Plugins
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Request

TINY = [
    *(f"tiny-llama-{kind}" for kind in ("f16.cann", "f16.cann-nofa", "q8_0.cann", "q4_0.cann")),
    "tiny-qwen3-f16.cann",
    *(f"tiny-qwen35-f16.{device}" for device in ("cann", "cann-pre21204", "cpu")),
]
REAL = [
    *(f"{name}-f16.cann" for name in ("llama3-8b", "qwen2.5-0.5b", "qwen2.5-7b", "qwen3.5-0.8b", "qwen3.5-9b")),
    *("qwen2.5-0.5b-q8_0.cann", "qwen3-32b-q8_0.cann", "qwen2.5-7b-f16.cann-310p", "qwen3.5-0.8b-f16.cann-pre21204"),
]


def graph_of(path):
    (graph,) = read_graphs(str(path), path.read_bytes())
    return graph


def placed(graph, device):
    splits = split_graph(graph, partial(cann_takes, backend=Backend.chosen("ascend", device, {})))
    on_cpu = Counter(node.op for split in splits if split.on_host for node in split.nodes if node.works)
    return on_cpu, sum(len(split.copies) for split in splits)


@pytest.mark.shared
@pytest.mark.parametrize("phase", ["pp96", "tg"])
@pytest.mark.parametrize("name", TINY)
def test_a_tiny_graph_gives_llama_cpps_logits(name, phase, shared, model):
    stem = shared / f"ggml/graphs/{name}.{phase}"
    result = tiletick.simulate(f"{stem}.jsonl", weights=model(name.partition(".")[0]))
    want, got = np.fromfile(f"{stem}.logits.f32", np.float32), result.outputs["result_output"]
    assert [finding.message for finding in result.findings] == []
    assert ((got - want) ** 2).sum() < 1e-3 * (want**2).sum()


@pytest.mark.shared
@pytest.mark.parametrize("name", REAL)
def test_a_real_size_model_runs_without_an_error(name, shared):
    both = b"".join(path.read_bytes() for path in sorted((shared / "ggml/graphs").glob(f"{name}.*.jsonl.gz")))
    # The shortest sample of each kernel's loops keeps this quick.
    run = Simulation(Plugins().target("Ascend910B1"), Settings(values=False, exact=False, sample_instructions=1))
    ModelWorkload.load(Request(name, both)).run(run, {})
    assert [finding.message for finding in run.judged().findings] == []
    assert all(entry.time_us is not None for entry in run.account.launches)
    result = run.account.details
    assert [test["cpu_nodes"] for test in result["tests"]] == ([289, 19] if "pre21204" in name else [1, 1])
    # No token comes faster than the default target's 1,500 GB/s can deliver the weights.
    assert 0 < result["decode_tokens_per_s"] < min(1500e9 / result["memory"]["weights"], result["prefill_tokens_per_s"])


@pytest.mark.shared
@pytest.mark.parametrize("phase", ["pp512", "tg"])
@pytest.mark.parametrize("device", ["cann", "cann-pre21204"])
def test_either_dump_is_placed_as_llama_cpp_placed_the_other(device, phase, shared):
    paths = {
        each: shared / f"ggml/graphs/qwen3.5-0.8b-f16.{each}.{phase}.jsonl.gz" for each in ("cann", "cann-pre21204")
    }
    rows = [json.loads(line) for line in gzip.decompress(paths[device].read_bytes()).splitlines()[1:]]
    working = (row for row in rows if row["op"] not in ("NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"))
    on_cpu = Counter(row.get("sub", row["op"]) for row in working if row["dev"] == "CPU")
    copies = sum(row.get("leaf") == "copy" for row in rows)
    assert [placed(graph_of(path), device) for path in paths.values()] == [(on_cpu, copies)] * 2


@pytest.mark.shared
@pytest.mark.llama
@pytest.mark.parametrize("name", ["llama3-8b-f16", "qwen3.5-0.8b-f16"])
def test_graphs_built_without_weights_are_those_that_llama_cpp_runs(name, shared, model, llama_prefix):
    def work(graph):
        # The reference's KV cache is longer than the part that is read.
        nodes = (node for node in graph.nodes if node.works)
        return [(n.op, n.params, n.on_host, n.op == "SET_ROWS" or repr([n, *n.operands])) for n in nodes]

    order = Order(str(llama_prefix), str(model(name)), "cann", [Batch("pp512", 512, 0), Batch("tg", 1, 512)])
    graphs = read_graphs("graph.jsonl", dump_graphs(order))
    assert [graph.test for graph in graphs] == ["pp512", "tg"]
    for graph in graphs:
        reference = graph_of(shared / f"ggml/graphs/{name}.cann.{graph.test}.jsonl.gz")
        assert work(graph) == work(reference)
        assert placed(graph, "cann-pre21204") == placed(reference, "cann-pre21204")


@pytest.mark.shared
@pytest.mark.llama
def test_a_node_between_two_on_the_cpu_stays_there_as_in_llama_cpp(shared, model, llama_prefix, tmp_path):
    path = tmp_path / "m.gguf"
    quantise = [llama_prefix / "bin/llama-quantize", model("tiny-llama-f16"), path, "Q5_0", "1"]
    dump = [sys.executable, shared / "ggml/dump_graph.py", "--prefix", llama_prefix, path, tmp_path / "m", "-p", "40"]
    for command in (quantise, dump):
        subprocess.run(command, check=True, capture_output=True)
    (graph,) = read_graphs("m", dump_graphs(Order(str(llama_prefix), str(path), "cann", [Batch("pp40", 40, 0)])))
    on_cpu, copies = placed(graph, "cann")
    assert on_cpu["SWIGLU"] == 2
    assert (on_cpu, copies) == placed(graph_of(tmp_path / "m.pp40.jsonl"), "cann")


@pytest.mark.shared
@pytest.mark.llama
def test_a_gguf_file_is_reported_like_llama_bench(model, llama_prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(llama_prefix / "bin"))
    monkeypatch.delenv("TILETICK_LLAMA", raising=False)
    result = tiletick.simulate(model("tiny-llama-f16"), prompt=20, generate=300)
    tests = result.to_json()["tests"]
    assert [(test["test"], test["tokens"], test["cpu_nodes"]) for test in tests] == [("pp20", 20, 1), ("tg300", 300, 1)]
    assert result.time_us == pytest.approx(sum(test["time_us"] for test in tests))
    assert tiletick.simulate(text=result.files["graph.jsonl"]).to_json()["tests"] == tests

    (cut := tmp_path / "cut.gguf").write_bytes(model("tiny-llama-f16").read_bytes()[:500])
    with pytest.raises(InputError, match=r"llama.cpp cannot load it"):
        tiletick.simulate(cut)


@pytest.mark.shared
@pytest.mark.llama
def test_a_header_is_enough_and_the_variable_finds_llama_cpp(model, llama_prefix, tmp_path, monkeypatch):
    from gguf import GGUFReader

    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("TILETICK_LLAMA", str(llama_prefix))
    whole, header = model("tiny-llama-f16"), tmp_path / "header.gguf"
    header.write_bytes(whole.read_bytes()[: GGUFReader(whole).data_offset])
    first, second = (tiletick.simulate(path, prompt=0, generate=1).time_us for path in (whole, header))
    assert first == second


def test_a_bundled_model_can_be_placed_before_the_pull_request():
    (prefill, decode), _ = read_input(Request("ggml:qwen3.5-0.8b", b"", options={"generate": 16}))
    assert (decode.test, decode.steps) == ("tg16", 16)
    assert [placed(prefill, device)[0].total() for device in ("cann-pre21204", "cann")] == [289, 1]
