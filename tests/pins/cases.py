"""The inputs that are pinned. A case's name begins with its area, so that `pytest -k` can pick by it."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from ascend.single_ops import function
from vendor.template_cases import TRANSFERS, VECTOR_OPS

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("TILETICK_SHARED", ROOT.parent / "shared")).resolve()

MACHINES = {"ascend": "Ascend910B3", "iluvatar": "ivcore11", "spatial": "wormhole"}
LONG, NEEDS_SHARED = ("long",), ("shared",)


class Case(NamedTuple):
    command: str
    """run, check, advise, fix or map; or build, for a script that uses the kit and leaves a `result`."""
    folder: Path
    """From the repository's root, or from the reference data's if it is marked `shared`."""
    input: str
    options: dict
    marks: tuple = ()
    exact_values: bool = False
    """Whether its floating-point outputs are the same to the bit on every computer."""
    edits: dict | None = None
    """Lines of the input to replace, by number."""


def case(command, path, marks=(), *, exact_values=False, edits=None, **options):
    return Case(command, Path(path).parent, Path(path).name, options, marks, exact_values, edits)


def all_cases():
    groups = [_hivm_examples(), _triton_examples(), _tle_examples(), _arrays(), _models(), _advice(), _sampled()]
    groups += [_single_ops()]
    if SHARED.is_dir():
        groups += [_hivm_corpus(), _mutants(), _hivm_faults(), _triton_corpus(), _triton_faults(), _shared_models()]
    return {name: each for group in groups for name, each in group}


def _hivm_examples():
    axpy, accumulator = "examples/hivm/axpy.mlir", "examples/hivm/accumulator.mlir"
    for target in ("Ascend910B1", "Ascend910B4", "Ascend910_9391"):
        yield f"hivm-axpy-{target[6:]}", case("run", axpy, launch="axpy.json", target=target, exact_values=True)
    yield "hivm-example-axpy", case("check", axpy)
    yield "hivm-example-accumulator", case("check", accumulator)
    yield "fix-example-accumulator", case("fix", accumulator)
    yield "advise-example-axpy", case("advise", axpy, launch="axpy.json")
    for name in ("ping_pong", "mixed_autosync"):
        yield f"ascend-kit-{name}", case("build", f"examples/plugins/{name}.py")
    product = "tests/hivm/data/matmul_bias_relu/mb_on.mlir"
    yield "hivm-data-matmul_bias_relu", case("run", product, launch="launch.json")
    for name in ("atomic_xor_lock", "matmul_bias_relu"):
        path = f"tests/hivm/data/release_2_1/{name}.mlir"
        yield f"hivm-data-2.1-{name}", case("run", path, launch=f"{name}.json")
    gate = "examples/torch_mlir/gate.mlir"
    yield "hivm-vendor-torch_mlir", case("run", gate, ("vendor",), launch="gate.json", compiler="2.1.0")


def _single_ops():
    """A case for each op, with a launch for each of its types, shapes and layouts."""
    forms = {}
    for op in (*VECTOR_OPS, *TRANSFERS):
        element = re.search(r"outs\((?:gm:)?(?:\d+x)*([a-z]+\d+)", op)[1]
        written = op.replace("TEMP", f"temp_buffer(2048x{element})")
        forms.setdefault(op.split()[0], []).append(function(written))
    for name, functions in forms.items():
        yield f"hivm-op-{name}", case("run", "ops.mlir", LONG, text="\n// -----\n".join(functions), notes=False)


def _triton_examples():
    for machine, target in MACHINES.items():
        for name in ("add", "dsa_gate", "flash_attention", "layer_norm", "matmul", "softmax"):
            yield f"{machine}-example-{name}", case("run", f"examples/triton/{name}.py", target=target)
        yield f"{machine}-example-torch", case("run", "examples/triton/torch_swish.py", ("torch",), target=target)
        add = "examples/sweep/add.py"
        yield f"{machine}-example-lone_add", case("run", add, launch="add.json", target=target, exact_values=True)
        # Ascend has none of the GPU's extensions, and an array has no pipes between warps.
        left_out = {"ascend": ["gpu_"], "iluvatar": [], "spatial": ["gpu_pipe"]}[machine]
        for table in ("expressions", "extensions", "programs"):
            options = {"target": target, "script_arguments": [table, *left_out]}
            yield f"{machine}-language-{table}", case("run", "tests/pins/inputs/language.py", LONG, **options)
    # Not flash attention: the compiler orders the slots of its workspace differently from run to run.
    for name in ("layer_norm", "matmul"):
        path = f"examples/triton/{name}.py"
        yield f"ascend-vendor-{name}", case("run", path, ("vendor",), target="Ascend910B3", compiler="2.1.0")


def _tle_examples():
    runs = {
        "topk": [f"--variant {variant} --m 4 --n 1024 --k 32" for variant in ("radix", "corex", "triton")],
        "fft": [f"--variant {variant} --m 16 --n 64" for variant in ("triton", "tle", "corex")],
        "pipe": [f"--slots {slots} --blocks 4" for slots in (1, 2)],
        "matmul": [f"--stages {stages} --k 256" for stages in (1, 3)],
    }
    for name, variants in runs.items():
        for words in map(str.split, variants):
            path = f"examples/tle/{name}.py"
            yield f"iluvatar-tle-{name}-{words[1]}", case("run", path, target="ivcore11", script_arguments=words)


def _arrays():
    yield "spatial-noc_trace", case("run", "examples/noc_trace/made_up_reads.json")
    for name in ("matmul", "attention"):
        path, launch = f"examples/spatial/{name}.py", f"{name}.json"
        yield f"spatial-map-{name}", case("map", path, LONG, launch=launch, target="wormhole", trials=3)
        for target in ("wormhole", "blackhole"):
            yield f"spatial-{name}-{target}", case("run", path, LONG, launch=launch, target=target, values=False)
    product = "tests/inputs/format1/product.py"
    yield "spatial-map-product", case("map", product, launch="product.json", target="array.toml")
    yield "spatial-product-mesh", case("run", product, launch="product.json", target="mesh")


def _models():
    yield "ggml-msprof-example", case("run", "examples/profiles/op_summary.csv", target="Ascend910B4-1")
    for machine, target in MACHINES.items():
        yield f"ggml-layers-{machine}", case("run", "tests/kit/inputs/layers.jsonl", target=target)
    yield "ggml-qwen2.5-decode", case("run", "ggml:qwen2.5-0.5b", prompt=0, generate=4)
    yield "ggml-qwen2.5-prefill", case("run", "ggml:qwen2.5-0.5b", LONG, prompt=512, generate=0)
    yield "ggml-qwen3.5-decode", case("run", "ggml:qwen3.5-0.8b", LONG, prompt=0, generate=4)
    yield "ggml-sampled-llama3", case("run", "ggml:llama3-8b", LONG, prompt=512, generate=4)


def _advice():
    for path in sorted(ROOT.glob("examples/advice/*.py")):
        command, area = ("advise", "advise") if path.stem.endswith("slow") else ("run", "ascend-advised")
        yield f"{area}-{path.stem}", case(command, path.relative_to(ROOT), LONG)
    for machine in ("iluvatar", "spatial"):
        yield f"advise-{machine}-softmax", case("advise", "examples/triton/softmax.py", LONG, target=MACHINES[machine])
    arguments = ["--stages", "1", "--k", "256"]
    options = {"target": "ivcore11", "script_arguments": arguments}
    yield "advise-iluvatar-matmul", case("advise", "examples/tle/matmul.py", LONG, **options)


def _sampled():
    def rows(target, count, period, width, blocks=None, marks=LONG, figures=None, **options):
        buffer = {"dtype": "float32", "shape": [count, width]}
        launch = {
            "kernel": "persistent" if blocks else "gridded",
            "grid": [blocks or count],
            "constexpr": {"WIDTH": width},
            "args": {"x": buffer | {"role": "in"}, "out": buffer | {"role": "out"}, "rows": count, "period": period},
            "options": options,
        }
        path = "tests/pins/inputs/rows.py"
        return case("run", path, marks, launch=launch, target=target, figures=figures or {}, values=False)

    warm = {"l2.warm": 1}
    yield "sampled-ascend-waves-even", rows("Ascend910B3", 100_007, 1, 512, marks=())
    yield "sampled-ascend-waves-causal", rows("Ascend910B4", 160_000, 500, 1024, figures=warm)
    yield "sampled-ascend-blocks-even", rows("Ascend910B3", 40_007, 1, 2048, marks=(), fold_grid=False)
    yield "sampled-ascend-blocks-causal", rows("Ascend910B4", 65_000, 120, 1024, figures=warm, fold_grid=False)
    yield "sampled-ascend-loop-even", rows("Ascend910B3", 100_007, 1, 512, blocks=40)
    yield "sampled-ascend-loop-causal", rows("Ascend910B1", 160_000, 500, 1024, blocks=48)
    yield "sampled-iluvatar-even", rows("ivcore11", 40_007, 1, 1024, marks=())
    yield "sampled-iluvatar-causal", rows("ivcore11", 60_000, 3000, 1024)
    yield "sampled-spatial-even", rows("wormhole", 40_007, 1, 1024, marks=())
    yield "sampled-spatial-causal", rows("wormhole", 80_000, 100, 256)
    for machine, size in (("ascend", 8192), ("iluvatar", 4096)):
        matrix = {"dtype": "float16", "shape": [size, size]}
        launch = {
            "grid": [(size // 128) ** 2],
            "constexpr": {"ROWS": 128, "COLUMNS": 128, "DEPTH": 128 if machine == "ascend" else 64, "GROUP": 8},
            "args": {"a": matrix, "b": matrix, "c": matrix, "m": size, "n": size, "k": size},
        }
        options = {"launch": launch, "target": MACHINES[machine], "values": False}
        yield f"sampled-{machine}-matmul", case("run", "examples/spatial/matmul.py", LONG, **options)


# The corpus's kernels whose results involve no sum and no library function.
_EXACT_KERNELS = ("add_tail", "atomic_xor_lock", "axpy_loop", "gather_elements", "select_nested", "transpose_tiles")
_MUTANT_STEP = 4
_REPAIRED = ("axpy_loop/nosync", "softmax_rows/barrier_all", "matmul_bias_relu/block_all", "matmul_kloop/nosync")


def _shared_case(command, path, **options):
    return case(command, path.relative_to(SHARED), NEEDS_SHARED, **options)


def _hivm_corpus():
    for path in sorted(SHARED.glob("hivm/corpus*/*/*.mlir")):
        kernel = path.parent.name
        if path.stem.startswith("a5") and kernel != "axpy_loop":
            continue  # they are all refused alike
        release, launch = ("2.1", f"{path.stem}.json") if "2.1" in path.parts[-3] else ("1.2", "launch.json")
        options = {"launch": launch, "exact": True, "exact_values": kernel in _EXACT_KERNELS}
        yield f"hivm-corpus-{release}-{kernel}-{path.stem}", _shared_case("run", path, **options)
        if f"{kernel}/{path.stem}" in _REPAIRED:
            yield f"fix-{kernel}-{path.stem}", _shared_case("fix", path, launch=launch)


def _mutants():
    mutants = (SHARED / "hivm/mutants.jsonl").read_text().splitlines()
    for number in range(0, len(mutants), _MUTANT_STEP):
        mutant = json.loads(mutants[number])
        path = SHARED / "hivm/corpus" / mutant["kernel"] / mutant["file"]
        options = {"launch": "launch.json", "edits": mutant["lines"], "notes": False}
        yield f"hivm-mutant-{number:03}-{mutant['kernel']}", _shared_case("check", path, **options)


def _hivm_faults():
    for folder in ("hivm/miscompiles", "hivm/miscompiles-2.1", "cases/rules", "cases/inputs"):
        for path in sorted(SHARED.glob(f"{folder}/*.mlir")):
            if path.stem.endswith(".input"):
                continue
            launch = path.with_suffix(".json")
            options = {"launch": launch.name} if launch.exists() else {}
            name = f"{path.parent.name}-{path.stem}"
            yield f"hivm-{name}", _shared_case("check", path, **options)
            if folder.startswith("hivm") and not path.stem.endswith(".clean"):
                yield f"fix-{name}", _shared_case("fix", path, **options)


_OPTIONS = {
    "single": {"multibuffer": False},
    "barriers": {"inject_barrier_all": True},
    "unit_flag": {"unit_flag": True},
    "whole": {"enable_auto_bind_sub_block": False},
}


def _triton_corpus():
    for path in sorted(SHARED.glob("hivm/corpus/*/kernel.py")):
        kernel = path.parent.name
        options = {"exact": True, "exact_values": kernel in _EXACT_KERNELS}
        for machine, target in MACHINES.items():
            yield (
                f"{machine}-corpus-{kernel}",
                _shared_case("run", path, launch="launch.json", target=target, **options),
            )
        if kernel in ("axpy_loop", "flash_attention", "matmul_kloop"):
            for variant, chosen in _OPTIONS.items():
                launch = json.loads(path.with_name("launch.json").read_text()) | {"options": chosen}
                yield f"ascend-corpus-{kernel}-{variant}", _shared_case("run", path, launch=launch, **options)


def _triton_faults():
    scripts = [
        ("ascend", "defaults/tuned_racy", ""),
        ("ascend", "defaults/overlapping_tails", ""),
        ("ascend", "lowering/column_major", ""),
        ("ascend", "lowering/bool_mask", ""),
        ("ascend", "lowering/page_slots", ""),
        ("ascend", "lowering/small_row_norm", ""),
        ("ascend", "compiler/ub_nan_maximum", ""),
        ("ascend", "compiler/reload_own_store", ""),
        ("iluvatar", "defaults/core_race", "reverse 1"),
        ("iluvatar", "defaults/core_race", "histogram 1"),
        ("iluvatar", "defaults/overlapping_stores_gpu", ""),
        ("spatial", "defaults/one_core", ""),
    ]
    for machine, script, arguments in scripts:
        path = SHARED / f"cases/{script}.py"
        name = "-".join([machine, "case", path.stem, *arguments.split()[:1]])
        yield name, _shared_case("run", path, target=MACHINES[machine], script_arguments=arguments.split())
    for script in ("dropped_left_load", "atomic_left_mask", "unused_load"):
        path, options = f"cases/compiler/{script}.py", {"target": "Ascend910B3", "compiler": "1.2.0"}
        yield f"ascend-vendor-{script}", case("run", path, ("shared", "vendor"), **options)


def _shared_models():
    for name in ("f16.cann.pp96", "f16.cann-nofa.tg", "q8_0.cann.tg", "q4_0.cann.pp96"):
        yield f"ggml-tiny-{name}", _shared_case("run", SHARED / f"ggml/graphs/tiny-llama-{name}.jsonl")
    for machine in ("iluvatar", "spatial"):
        path = SHARED / "ggml/graphs/tiny-llama-f16.cann.tg.jsonl"
        yield f"ggml-tiny-{machine}", _shared_case("run", path, target=MACHINES[machine])
