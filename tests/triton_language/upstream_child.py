"""Runs the tables of kernels on upstream Triton's interpreter: `python upstream_child.py RESULTS.npz`."""

import importlib
import os
import sys

import numpy as np

os.environ["TRITON_INTERPRET"] = "1"


class Pointer:
    def __init__(self, array):
        self.array, self.dtype = array, str(array.dtype)

    def data_ptr(self):
        return self.array.ctypes.data


def main(path):
    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime.interpreter import GridExecutor, InterpreterError

    # The arrays are on the host already. Without these copies to and from a device, torch is not needed.
    GridExecutor._init_args_hst = lambda self, args, kwargs: (args, kwargs)
    GridExecutor._restore_args_dev = lambda *unused: None
    results = {
        "names of tl": tl.__all__,
        "names of tensor": [name for name in dir(tl.tensor) if not name.startswith("_")],
        "names of libdevice": [name for name in dir(libdevice) if not name.startswith("_")],
    }
    for table in ("expressions", "programs", "differential"):
        for name, case in importlib.import_module(f"kernels_{table}").CASES.items():
            if not case.upstream:
                continue
            arguments = case.fresh_arguments()
            try:
                case.kernel[case.grid](*(Pointer(x) if isinstance(x, np.ndarray) else x for x in arguments))
                results[name] = arguments[0]
            except InterpreterError as error:
                results[name] = str(error)
    np.savez(path, **results)


if __name__ == "__main__":
    main(sys.argv[1])
