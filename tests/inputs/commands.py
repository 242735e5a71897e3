"""Runs commands on the samples in `format1`, in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from tiletick.cli import main

SAMPLES = Path(__file__).with_name("format1")
HALVE, PRODUCT = "halve.mlir --launch halve.json", "product.py --launch product.json"
MAPPED = f"{PRODUCT} --target array.toml --mapping mapping.json"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(command):
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, *(stream.buffer.getvalue().decode() for stream in streams))
