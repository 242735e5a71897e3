"""Short spellings of HIVM, so that a test's fault fits in a few lines."""

import tiletick

GM = "#hivm.address_space<gm>"
UB = "#hivm.address_space<ub>"
TILE = f"memref<64xf32, {UB}>"
SLICE = f"memref<64xf32, strided<[1], offset: ?>, {GM}>"
WHOLE = f"memref<?xf32, {GM}>"

_CONSTANTS = [
    *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 20, 64)),
    "%one = arith.constant 1.0 : f32",
    "%block64 = hivm.hir.get_block_idx -> i64",
    "%block = arith.index_cast %block64 : i64 to index",
]


def function(*body, name="k", arguments="", attributes=""):
    lines = [line for part in body for line in ([part] if isinstance(part, str) else part)]
    head = f"func.func @{name}(%x: {WHOLE}, %y: {WHOLE}{arguments}) {attributes} {{"
    return "\n".join([head, *_CONSTANTS, *lines, "return", "}", ""])


def mixed(cube, vector):
    def half(body, kind):
        marks = f"attributes {{hacc.entry, hivm.func_core_type = #hivm.func_core_type<{kind}>, hivm.part_of_mix}}"
        return function(*body, name=f"k_mix_{kind.lower()}", attributes=marks)

    return "module {\n" + half(cube, "AIC") + half(vector, "AIV") + "}\n"


def buffer(name, address, type=TILE):
    return f"%{name}_at = arith.constant {address} : i64\n%{name} = hivm.hir.pointer_cast(%{name}_at) : {type}"


def tile_of(name, source, index="%c0"):
    return (
        f"%{name}_at = arith.muli {index}, %c64 : index\n"
        f"%{name} = memref.reinterpret_cast %{source} to offset: [%{name}_at], sizes: [64], strides: [1] "
        f": {WHOLE} to {SLICE}"
    )


def load(target, source, type=TILE, source_type=SLICE):
    return f"hivm.hir.load ins(%{source} : {source_type}) outs(%{target} : {type})"


def store(source, target, type=TILE, target_type=SLICE, atomic=""):
    suffix = f" atomic = <{atomic}>" if atomic else ""
    return f"hivm.hir.store ins(%{source} : {type}) outs(%{target} : {target_type}){suffix}"


def fill(target, type=TILE):
    return f"hivm.hir.vbrc ins(%one : f32) outs(%{target} : {type})"


def add(target, a, b, type=TILE):
    return f"hivm.hir.vadd ins(%{a}, %{b} : {type}, {type}) outs(%{target} : {type})"


def _flag(op, source, target, id):
    return f"hivm.hir.{op}[<PIPE_{source}>, <PIPE_{target}>, {id if isinstance(id, str) else f'<EVENT_ID{id}>'}]"


def set_flag(source, target, id=0):
    return _flag("set_flag", source, target, id)


def wait_flag(source, target, id=0):
    return _flag("wait_flag", source, target, id)


def pair(source, target, id=0):
    return set_flag(source, target, id) + "\n" + wait_flag(source, target, id)


def barrier(pipe):
    return f"hivm.hir.pipe_barrier[<PIPE_{pipe}>]"


def core_set(core, pipe, id, mode=""):
    suffix = f" sync_instr_mode = <{mode}_SYNCHRONIZATION>" if mode else ""
    return f"hivm.hir.sync_block_set[<{core}>, <PIPE_{pipe}>, <PIPE_S>] flag = {id}{suffix}"


def core_wait(core, pipe, id):
    return f"hivm.hir.sync_block_wait[<{core}>, <PIPE_{pipe}>, <PIPE_S>] flag = {id}"


def loop(upper, *body, index="i", lower="%c0", step="%c1"):
    return "\n".join([f"scf.for %{index} = {lower} to {upper} step {step} {{", *body, "}"])


def when(condition, *body):
    return "\n".join([f"scf.if {condition} {{", *body, "}"])


def slot(name, index, shift=0):
    """%name is %ping or %pong by the parity of index + shift, and %name_id is that parity."""
    return (
        f"%{name}_n = arith.addi {index}, %c{shift} : index\n"
        f"%{name}_p = arith.remsi %{name}_n, %c2 : index\n"
        f"%{name}_even = arith.cmpi eq, %{name}_p, %c0 : index\n"
        f"%{name} = arith.select %{name}_even, %ping, %pong : {TILE}\n"
        f"%{name}_id = arith.index_cast %{name}_p : index to i64"
    )


def faults(text, blocks=1, **options):
    """The errors and warnings."""
    launch = {"grid": [blocks]} if blocks > 1 else None
    result = tiletick.check(text=text, launch=launch, **options)
    return [finding for finding in result.findings if finding.severity != "note"]


def only(text, kind, blocks=1, **options):
    found = faults(text, blocks, **options)
    assert [finding.kind for finding in found] == [kind], [finding.message for finding in found]
    return found[0]


def line_of(text, fragment, occurrence=0):
    return [number for number, line in enumerate(text.split("\n"), 1) if fragment in line][occurrence]


def told(finding):
    return " | ".join([finding.message, *finding.notes, finding.fix, *(label.text for label in finding.labels)])
