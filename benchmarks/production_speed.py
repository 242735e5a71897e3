"""Production kernels at real sizes, with values and checks: this tree against another checkout.

pip install --no-deps --target LIBRARIES -r benchmarks/production/requirements.txt
PYTHONPATH=LIBRARIES python benchmarks/production_speed.py OTHER/src [WORKLOAD ...] [--small] [-- RUN_OPTION ...]

Each script of benchmarks/production goes through `tiletick run`, in one process, with an empty cache. Times are CPU
seconds, of the whole process and from the call on, which leaves out importing torch and making the inputs. Memory is
the peak. Run it once with --small first, so that both trees have their bytecode.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
SMALL_SIZES = {
    "paged_attention": "3 4096",
    "gated_delta_rule": "512 4",
    "fused_moe": "32 8 512 256",
    "prefill_attention": "300 1",
    "norm_and_rope": "32",
}


class Measured(NamedTuple):
    process_seconds: float
    call_seconds: float
    mebibytes: int
    cycles: int
    instructions: int

    def __str__(self) -> str:
        return (
            f"call {self.call_seconds:.1f} s, process {self.process_seconds:.1f} s, {self.mebibytes} MiB; "
            f"{self.instructions:,} instructions, {self.cycles:,} cycles"
        )


def measure(source: str, arguments: list[str]) -> Measured:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "printed").open("w+") as printed:
        path = os.pathsep.join([source, os.environ.get("PYTHONPATH", "")])
        environment = {**os.environ, "PYTHONPATH": path, "XDG_CACHE_HOME": folder, "OMP_NUM_THREADS": "1"}
        environment["TILETICK_JOBS"] = "1"
        command = [sys.executable, "-m", "tiletick", "run", "--json", *arguments]
        child = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=printed)
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        printed.seek(0)
        text = printed.read()
    if status:
        sys.exit(f"{source} failed on {arguments}:\n{text}{output.decode()[:4000]}")
    result, seconds = json.loads(output), usage.ru_utime + usage.ru_stime
    ready = float(re.search(r"ready after (\S+)", text)[1])
    return Measured(seconds, seconds - ready, usage.ru_maxrss >> 10, result["cycles"], result["instructions"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", help="the other checkout's PYTHONPATH, or - to measure only this tree")
    parser.add_argument("workloads", nargs="*", default=list(SMALL_SIZES))
    parser.add_argument("--small", action="store_true", help="sizes that take a few seconds")
    split = [*sys.argv, "--"].index("--")
    options, run_options = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    for name in options.workloads:
        sizes = SMALL_SIZES[name].split() if options.small else []
        arguments = [str(HERE / "production" / f"{name}.py"), *run_options, "--", *sizes]
        ours = measure(str(HERE.parent / "src"), arguments)
        print(f"{name}\n  this tree: {ours}", flush=True)
        if options.other != "-":
            other = measure(options.other, arguments)
            call, process = other.call_seconds / ours.call_seconds, other.process_seconds / ours.process_seconds
            memory = ours.mebibytes / other.mebibytes
            print(f"  the other: {other}")
            print(
                f"  call {call:.1f} times as fast, process {process:.1f} times, in {memory:.0%} of the memory",
                flush=True,
            )


if __name__ == "__main__":
    main()
