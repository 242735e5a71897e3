"""A stand-in for another compiler, so that the comparison is tested without one.

A kernel has the constant `AS`. Its reference is the kernel with AS="source", and what runs is our lowering of it with
the value that the launch gives: either another way to compute the same thing, or a fault.
"""

import textwrap
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import tiletick
from tiletick.frontends.triton import lone_kernel, serving
from tiletick.frontends.triton.routes import OwnRoute, TileKernel

PRELUDE = """\
import sys
import ml_dtypes
import numpy as np
import triton
import triton.language as tl
AS = sys.argv[-1]
random = np.random.default_rng(0)
"""


class Kernel(NamedTuple):
    runs: TileKernel
    source: object
    files: dict

    identity = property(lambda self: self.runs.identity)
    follows_addresses = property(lambda self: self.runs.follows_addresses)

    def reference(self):
        return self.source()

    def bind(self, grid, storage, runner):
        return runner.target.lower(self.runs.bind(grid, storage, runner))


def route(function, arguments, options, runner):
    own, written = OwnRoute(), replace(arguments, constexprs={**arguments.constexprs, "AS": "source"})
    return Kernel(own.kernel(function, arguments, options), lambda: own.kernel(function, written, options), {})


route.release = None


def check(folder, body, variant, run=tiletick.check, **options):
    path = folder / "script.py"
    path.write_text(PRELUDE + textwrap.dedent(body))
    with (
        mock.patch.object(serving, "route_for", return_value=route),
        mock.patch.object(lone_kernel, "route_for", return_value=route),
    ):
        return run(path, notes=False, **({"script_arguments": [variant]} if variant else {}), **options)


def verdict(result):
    """The kinds of its errors, or else "unchecked" or "clean"."""
    errors = sorted({finding.kind for finding in result.findings if finding.severity == "error"})
    return " ".join(errors) or ("unchecked" if any("miscompile" in entry for entry in result.unchecked) else "clean")


def line_of(body, text):
    (number,) = [n for n, line in enumerate((PRELUDE + textwrap.dedent(body)).split("\n"), 1) if text in line]
    return number
