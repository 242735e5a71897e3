"""How much faster a Triton script runs under tiletick than under upstream's interpreter, which gives only values.

python benchmarks/triton_speed.py UPSTREAM_PYTHON

UPSTREAM_PYTHON is an interpreter that has `triton` and `torch`. Both sides run the same script, and are timed in CPU
seconds from its launch on, the better of two runs. Ours includes compiling, timing and the checks.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples" / "triton"
PRELUDE = f"""
import sys, time, torch, triton
sys.path.insert(0, {str(EXAMPLES)!r})
from matmul import matmul
from softmax import softmax
torch.set_num_threads(1)
torch.manual_seed(0)
"""
SOFTMAX = """
x = torch.randn(4096, 781); out = torch.empty_like(x); expected = x.softmax(1)
launch = lambda: softmax[({programs},)](x, out, 4096, 781, WIDTH=1024)
"""
MATMUL = """
a, b = torch.randn(2, 1024, 1024).half(); out = torch.empty_like(a); expected = (a.float() @ b.float()).half()
launch = lambda: matmul[1024 // {tile}, 1024 // {tile}](a, b, out, 1024, 1024, 1024, TILE={tile}, DEPTH={depth})
"""
CASES = {
    "softmax 4096x781, 48 programs": SOFTMAX.format(programs=48),
    "softmax 4096x781, a program a row": SOFTMAX.format(programs=4096),
    "matmul 1024^3 fp16, tiles 128x128x128": MATMUL.format(tile=128, depth=128),
    "matmul 1024^3 fp16, tiles 64x64x32": MATMUL.format(tile=64, depth=32),
}
ENDING = """
began = time.process_time()
launch()
assert torch.allclose(out, expected, rtol=2e-3, atol=1e-3)
print(began, time.process_time())
"""
OURS = """
import sys, time, tiletick
result = tiletick.simulate(sys.argv[1])
assert result.ok, result.findings
print(time.process_time())
"""


def seconds(command: list[str]) -> float:
    environment = {**os.environ, "TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    times = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    return float(times[-1]) - float(times[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("upstream", help="a Python that has triton and torch")
    upstream = parser.parse_args().upstream
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "case.py")
        for name, case in CASES.items():
            script.write_text(PRELUDE + case + ENDING)
            commands = [upstream, str(script)], [sys.executable, "-c", OURS, str(script)]
            theirs, ours = map(min, zip(*([seconds(command) for command in commands] for _ in range(2))))
            print(f"{name}: upstream {theirs:.2f} s, tiletick {ours:.2f} s, {theirs / ours:.1f} times", flush=True)


if __name__ == "__main__":
    main()
