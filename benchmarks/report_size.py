"""A timeline of a million instructions: its size in memory, and how its report opens and pans.

    python benchmarks/report_size.py [--instructions N] [--blocks N]

Needs the extra `browser`, and Chromium on PATH. A report of a hundredth the size is measured beside it, because
drawing should cost what the pixels cost, whatever the number of instructions.
"""

import argparse
import gc
import shutil
import statistics
import tempfile
import time
import tracemalloc
from copy import deepcopy
from importlib.resources import files
from pathlib import Path

from playwright.sync_api import sync_playwright

import tiletick
from tiletick.traces.viewer import write_report

INSTRUCTIONS_PER_TILE = 9
TILE = 256
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# Presses each key and waits for the frame that draws it. Reading a pixel makes the browser finish the drawing.
TIME_KEYS = """async (keys) => {
  const times = [];
  for (const key of keys) {
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    await new Promise(requestAnimationFrame);
    document.getElementById("timeline").getContext("2d").getImageData(0, 0, 1, 1);
    times.push(performance.now() - start);
  }
  return times;
}"""


def simulate(instructions, blocks):
    """The demo's ping-pong loop with small tiles, and a part of the data for each block."""
    text = (files("tiletick") / "demo" / "ping_pong.mlir").read_text().replace("8192", str(TILE))
    first_tile = (
        "%block = hivm.hir.get_block_idx -> i64\n  %number = arith.index_cast %block : i64 to index\n"
        "  %first = arith.muli %number, %tiles : index\n  scf.for"
    )
    text = text.replace("scf.for", first_tile).replace(
        "%offset = arith.muli %i,", "%tile = arith.addi %first, %i : index\n    %offset = arith.muli %tile,"
    )
    tiles = -(-instructions // (INSTRUCTIONS_PER_TILE * blocks))
    buffer = {"dtype": "float32", "shape": [tiles * blocks * TILE]}
    arguments = {"x": {**buffer, "role": "in"}, "y": {**buffer, "role": "out"}, "tiles": tiles}
    launch = {"grid": [blocks], "args": arguments}
    return tiletick.simulate("ping_pong.mlir", text=text, launch=launch, values=False, notes=False)


def bytes_in_memory(timeline):
    """All that a copy of it allocates: the columns, and the tables of Python objects."""
    gc.collect()
    tracemalloc.start()
    copy = deepcopy(timeline)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / len(copy)


def measure(browser, instructions, blocks, path):
    started = time.perf_counter()
    result = simulate(instructions, blocks)
    simulated = time.perf_counter()
    write_report(result.timelines, result.findings, path)
    written = time.perf_counter()
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    opening = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")
    page.evaluate(TIME_KEYS, ["0"])
    opened = time.perf_counter()
    # Pan both ways at every zoom, from the whole launch down to single instructions.
    frames = page.evaluate(TIME_KEYS, list("wwdaad" * 11))
    page.close()
    return {
        "instructions": result.instructions,
        "timeline, bytes an instruction": bytes_in_memory(result.timelines[0]),
        "report, bytes an instruction": path.stat().st_size / result.instructions,
        "writing / simulating and checking": (written - simulated) / (simulated - started),
        "opening, ms": 1000 * (opened - opening),
        "median frame, ms": statistics.median(frames),
        "slowest frame, ms": max(frames),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--instructions", type=int, default=1_000_000)
    parser.add_argument("--blocks", type=int, default=8)
    arguments = parser.parse_args()
    if not (chromium := shutil.which("chromium")):
        parser.error("chromium is not on PATH")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        small, large = (
            measure(browser, count, arguments.blocks, Path(folder, f"{count}.html"))
            for count in (arguments.instructions // 100, arguments.instructions)
        )
    print(f"{'':36}{'small':>14}{'large':>14}{'ratio':>8}")
    for name in large:
        print(f"{name:36}{small[name]:14,.2f}{large[name]:14,.2f}{large[name] / small[name]:8.1f}")


if __name__ == "__main__":
    main()
