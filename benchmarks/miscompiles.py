"""How many value mutants of the corpus kernels' HIVM are reported, and whether the line is the mutant's.

    python benchmarks/miscompiles.py RELEASE [MUTANTS_A_KERNEL] [SCALE_OF_THE_DATA]

It needs that compiler, and the reference data in ../shared or $TILETICK_SHARED. A mutant counts if it changes an
output. It is *plain* if some element moves by over 5% of the output's root mean square, and *slight* otherwise.
"""

import json
import os
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import tiletick
from tiletick.frontends.triton.vendor import route
from tiletick.sim.dtypes import dtype_named

CORPUS = Path(os.environ.get("TILETICK_SHARED", Path(__file__).parents[2] / "shared"), "hivm", "corpus")
MUTATIONS = {
    "dropped op": (r"^\s*hivm\.hir\.(load|store|copy|nd2nz|fixpipe|v\w+) .*", ""),
    "other op": (r"hivm\.hir\.v(add|mul|max) ", "hivm.hir.vsub "),
    "swapped operands": (
        r"(hivm\.hir\.v(?:sub|div) ins\()(%\w+), (%\w+) : (memref[^%]*>), \4\)",
        r"\1\3, \2 : \4, \4)",
    ),
    "other number": (r"(arith\.constant )-?\d\.\d+e[+-]\d+( : b?f\d+)", r"\g<1>0.75\2"),
    "other index": (r"arith\.addi (%\w+), (%\w+)", r"arith.maxsi \1, \2"),
    "other stride": (r"arith\.muli (%\w+), (%\w+)", r"arith.minsi \1, \2"),
    "stale accumulator": (r"(hivm\.hir\.mmadL1 (?:\{[^}]*\} )?ins\(%\w+, %\w+, )%\w+", r"\1%never"),
    "plain store": (r" atomic = <\w+>", ""),
}


def mutants(text: str) -> Iterator[tuple[str, str, int]]:
    """The kind, the text and the line of each."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        for kind, (pattern, replacement) in MUTATIONS.items():
            if (changed := re.sub(pattern, replacement, line)) != line:
                prefix = "%never = arith.constant false " if "%never" in changed else ""
                yield kind, "\n".join([*lines[:number], prefix + changed, *lines[number + 1 :]]), number + 1


def scaled_launch(folder: Path, scale: float, scratch: Path) -> dict[str, Any]:
    launch: dict[str, Any] = json.loads((folder / "launch.json").read_text())
    for key, spec in launch["args"].items():
        dtype = dtype_named(spec["dtype"]) if isinstance(spec, dict) else None
        if dtype and dtype.name in ("f16", "f32"):
            np.save(
                scratch / key,
                (np.random.default_rng(int(key)).uniform(-scale, scale, spec["shape"])).astype(dtype.numpy),
            )
            spec["file"] = str(scratch / f"{key}.npy")
    return launch


def run(folder: Path, launch: dict[str, Any], release: str, text: str | None) -> tuple[Any, str]:
    """With `text` in place of the compiler's output. Returns the result and that output."""
    compile_really, outputs = route.to_hivm, []

    def compile_wrongly(*arguments: Any) -> Any:
        hivm = compile_really(*arguments)
        outputs.append(hivm.text)
        return hivm._replace(text=text or hivm.text)

    with mock.patch.object(route, "to_hivm", compile_wrongly):
        result = tiletick.simulate(
            folder / "kernel.py", launch=launch, compiler=release, exact=True, notes=False, max_instructions=300_000
        )
    return result, outputs[0]


@np.errstate(all="ignore")
def change(sound: Any, mutant: Any) -> float:
    """The greatest change of an output's element, as a share of that output's root mean square."""
    shares = [0.0]
    for key, array in sound.outputs.items():
        a, b = array.astype(np.float64), mutant.outputs[key].astype(np.float64)
        if a.size and not np.array_equal(a, b, equal_nan=True):
            shares.append(np.nan_to_num(np.abs(a - b), nan=1e30).max() / (np.sqrt(np.mean(a * a)) or 1e-30))
    return float(max(shares))


def main(release: str, count: str = "12", scale: str = "1") -> None:
    tally: Counter[tuple[str, str]] = Counter()
    for folder in sorted(CORPUS.iterdir()):
        with tempfile.TemporaryDirectory() as scratch:
            launch = scaled_launch(folder, float(scale), Path(scratch))
            sound, text = run(folder, launch, release, None)
            tally["sound", "alarm" if any(each.kind == "miscompile" for each in sound.findings) else "clean"] += 1
            lines = {
                form.site.origin.split(":")[1]: form.site.line for form in sound.timelines[0].forms if form.site.origin
            }
            candidates = list(mutants(text))
            for kind, mutated, number in random.Random(0).sample(candidates, min(int(count), len(candidates))):
                try:
                    result, _ = run(folder, launch, release, mutated)
                except tiletick.InputError:
                    continue
                if not (size := change(sound, result)):
                    continue
                errors = {each.kind: each for each in result.findings if each.severity == "error"}
                doubted = any("miscompile" in entry for entry in result.unchecked)
                verdict = (
                    "miscompile"
                    if "miscompile" in errors
                    else "other error"
                    if errors
                    else "unchecked"
                    if doubted
                    else "passed"
                )
                tally["plain" if size > 0.05 else "slight", verdict] += 1
                if verdict == "miscompile" and str(number) in lines:
                    tally["line", "named" if lines[str(number)] in errors[verdict].lines else "not named"] += 1
                if verdict in ("passed", "unchecked"):
                    print(f"{verdict}: {folder.name}, {kind} on line {number}, a change of {size:.2g}")
    for (group, verdict), number in sorted(tally.items()):
        print(f"{group:7} {verdict:12} {number:4}")


if __name__ == "__main__":
    main(*sys.argv[1:])
