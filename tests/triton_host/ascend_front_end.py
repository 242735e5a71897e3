"""Run by the Python of Triton-Ascend 3.6: says which kernels its front end refuses, and which options it knows.

    python ascend_front_end.py KERNELS.py OUT.json TYPE...

Each kernel of the file takes one pointer, and is compiled to TTIR for each type that it may point to.
"""

import json
import runpy
import sys
from pathlib import Path

import triton
from triton._C.libtriton import ir
from triton.backends.ascend import compiler, op_dtype_config, utils
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

kernels_file, out, *pointees = sys.argv[1:]
utils.get_cann_version = lambda: (9, 2, 0)  # there is no CANN to ask
target = GPUTarget("npu", "Ascend910B1", 0)
backend = compiler.AscendBackend(target)
options = backend.parse_options({"block_compile_context": (target.arch, 24, (False, 24, 48), 1152)})
context = ir.context()
ir.load_dialects(context)
backend.load_dialects(context)


def verdict(kernel, pointee):
    source = ASTSource(kernel, {"p": f"*{pointee}"}, {})
    try:
        source.make_ir(target, options, backend.get_codegen_implementation(options), backend.get_module_map(), context)
    except Exception as error:
        while error.__cause__:
            error = error.__cause__
        return "type" if "does not support dtype" in str(error) else "other"
    return "taken"


kernels = {name: value for name, value in runpy.run_path(kernels_file).items() if name.startswith("case")}
assert all(isinstance(kernel, triton.JITFunction) for kernel in kernels.values())
answer = {
    "verdicts": {name: [verdict(kernel, pointee) for pointee in pointees] for name, kernel in kernels.items()},
    "options": sorted(vars(options)),
    "functions": [name.rpartition(".")[2] for name in op_dtype_config.RULES_BY_NAME],
}
Path(out).write_text(json.dumps(answer))
