"""Loads the tables in triton/kernels_*.py under our `triton`, and turns their cases into launches."""

import importlib
import sys
from functools import cache
from pathlib import Path

import numpy as np

from tiletick.frontends.triton.jit import compile_kernel
from tiletick.frontends.triton.language.types import OF_ELEMENT
from tiletick.frontends.triton.serving import package
from tiletick.sim.dtypes import dtype_named
from tiletick.sim.io.source import Site
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.tile.interpreter import interpret
from tiletick.sim.tile.program import TileLaunch

FOLDER = Path(__file__).parent / "triton_language"


@cache
def table(name):
    served = package()
    displaced = {each: sys.modules[each] for each in served if each in sys.modules}
    sys.modules.update(served)
    sys.path.insert(0, str(FOLDER))
    try:
        return importlib.import_module(f"kernels_{name}").CASES
    finally:
        sys.path.remove(str(FOLDER))
        for each in served:
            del sys.modules[each]
        sys.modules.update(displaced)


def all_cases():
    return table("expressions") | table("programs") | table("extensions")


def launch_of(kernel, arguments, grid=(1,), **constexprs):
    """The launch writes into the arrays that it is given."""
    signature = {
        name: f"*{OF_ELEMENT[dtype_named(x.dtype.name)]}" if isinstance(x, np.ndarray) else "i32"
        for name, x in zip(kernel.arg_names, arguments)
    }
    program, buffers, given = compile_kernel(kernel, signature, constexprs), [], []
    for parameter, x in zip(program.body.entry.arguments, arguments):
        if isinstance(x, np.ndarray):
            buffers.append(
                Buffer(len(buffers), parameter.name, x.nbytes, Site("test"), output=True, fill=lambda x=x: x)
            )
        given.append(buffers[-1].view(parameter.dtype, ()) if isinstance(x, np.ndarray) else x)
    return TileLaunch(program, (*grid, 1, 1)[:3], given, buffers)


def output_of(case, run=interpret):
    arguments = case.fresh_arguments()
    run(launch_of(case.kernel, arguments, case.grid))
    return arguments[0]


def assert_same(found, expected, tolerance):
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(found, expected)
    else:
        np.testing.assert_allclose(found.astype("f8"), expected.astype("f8"), rtol=tolerance, atol=tolerance)
