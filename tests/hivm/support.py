"""What the tests of the HIVM frontend share."""

from pathlib import Path

import numpy as np

from tiletick.frontends.hivm.dialect import GRAMMAR
from tiletick.frontends.hivm.dumps import sections_of
from tiletick.frontends.hivm.vendor import OPT, find_tool, run_tool
from tiletick.frontends.hivm.workloads import load
from tiletick.frontends.mlir.syntax import Document, parse
from tiletick.sim.io.launch_file import BufferSpec, parse_launch, read_launch_file
from tiletick.sim.protocols import Request

DATA = Path(__file__).parent / "data"
IMPLICIT_TERMINATORS = ("scf.yield", "affine.yield", "scf.reduce", "scf.forall.in_parallel")
# Custom form leaves out an attribute that has its default value. Generic form prints it.
DEFAULTS = [
    *((name, ()) for name in ("transpose", "broadcast", "broadcast_dims", "permutation")),
    *((name, True) for name in ("is_signed", "isSigned", "round", "tie_break_left")),
    *((name, False) for name in ("isHP", "unsigned_src", "disable_align", "reverse", "descending", "channel_split")),
    *((name, False) for name in ("init_out_buffer", "may_implicit_transpose_with_last_axis")),
    *{"round_mode": "rint", "cast": "cast_signed", "compare_mode": "eq", "index_mode": "ALL_CHANNELS"}.items(),
    *{"interleave_channel_nums": 2, "channel_num": 2, "sort_axis": -1, "tcoretype": "CUBE_OR_VECTOR"}.items(),
    *{"dma_mode": "normal", "dual_dst_mode": "NO_DUAL", "pre_quant": "NO_QUANT", "pre_relu": "NO_RELU"}.items(),
    ("ordering", "ordered"),
]


def bishengir_opt(text, *flags, release="1.2.0"):
    """What `bishengir-opt` prints, or None if it fails."""
    done = run_tool(find_tool(OPT, release), flags, text)
    return done.output if done.status == 0 else None


def parse_text(text):
    """The top-level operations of the last section."""
    document = Document("kernel.mlir", text)
    return parse(document, sections_of(document)[-1], GRAMMAR)


def cases(path):
    """The text of each case of a test file."""
    document = Document(str(path), path.read_text())
    return [document.text[slice(*section.spans[0])] for section in sections_of(document)]


def outline(operations):
    """A tree as a flat list, with values and blocks numbered, so that two spellings of it compare equal."""
    numbers = {}

    def number(value):
        return numbers.setdefault(value, len(numbers)), value.type

    def visit(operation, labels):
        if operation.name in IMPLICIT_TERMINATORS and not operation.operands:
            return
        attributes = [pair for pair in operation.attributes.items() if pair not in DEFAULTS]
        yield (
            operation.name,
            {group: [number(value) for value in values] for group, values in sorted(operation.operands.items())},
            {name: repr(value) if isinstance(value, float) else value for name, value in attributes},
            [number(value) for value in operation.results],
            [labels.index(label) for label in operation.successors],
        )
        for region in operation.regions if operation.name != "linalg.fill" else ():
            for block in region.blocks:
                yield "block", [number(value) for value in block.arguments]
                for child in block.operations:
                    yield from visit(child, [block.label for block in region.blocks])
            yield "end"

    if len(operations) == 1 and operations[0].name == "builtin.module":
        operations = list(operations[0].children())
    return [row for operation in operations for row in visit(operation, [])]


def buffer(dtype, *shape, role="inout"):
    return {"dtype": dtype, "shape": list(shape), "role": role}


def faults(result):
    """The kinds of the errors and warnings."""
    return sorted({finding.kind for finding in result.findings if finding.severity != "note"})


def workloads(text, launch=None, **options):
    return load(Request("kernel.mlir", text.encode(), parse_launch(launch) if launch else None, options))


def matches_expectation(result, launch_path):
    """Whether the outputs are what the `expect` expressions of a corpus launch file say."""
    launch = read_launch_file(launch_path)
    before = {
        f"a{key}": spec.contents() if isinstance(spec, BufferSpec) else spec for key, spec in launch.arguments.items()
    }
    tolerance = launch.extra["tolerance"]
    return all(
        np.allclose(
            result.outputs[key].astype("f8").ravel(),
            np.asarray(eval(expression, {"np": np, **before}), "f8").ravel(),
            tolerance,
            tolerance,
        )
        for key, expression in launch.extra["expect"].items()
    )
