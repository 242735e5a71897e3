"""Launches each kernel of one table in tests/triton_language, but for those whose names begin with a later argument."""

import importlib
import sys
from contextlib import suppress
from pathlib import Path

from tiletick import InputError

folder = str(Path(__file__).resolve().parents[2] / "triton_language")
table, *left_out = sys.argv[1:]
loaded = set(sys.modules)
sys.path.insert(0, folder)
try:
    for name, case in importlib.import_module(f"kernels_{table}").CASES.items():
        if not name.startswith(tuple(left_out)):
            with suppress(InputError):  # a type that the machine lacks
                case.kernel[case.grid](*case.fresh_arguments())
finally:
    sys.path.remove(folder)
    for module in set(sys.modules) - loaded:
        if module.startswith("kernels_"):
            del sys.modules[module]
