"""Large launches that do something odd in one program or iteration, which a sample is unlikely to hold.

`{rare}` is true only there. Some of the oddities are faults and some are harmless: `--exact` says which.
"""

WIDTH = 32

# Each replaces the kernel's last line. `at` is the program's tile of offsets, `v` what it loaded, and `t` its number.
TRITON_ODDITIES = {
    "none": "tl.store(out + at, v, mask=keep)",
    "skips its tile": "if not {rare}:\n    tl.store(out + at, v, mask=keep)",
    "takes another branch": "if {rare}:\n    v = tl.exp(v)\ntl.store(out + at, v, mask=keep)",
    "stores one element on": "tl.store(out + at + tl.where({rare}, 1, 0), v, mask=keep)",
    "stores over the first tile": "tl.store(out + tl.where({rare}, first, at), v, mask=keep)",
    "stores before the start": "tl.store(out + at - tl.where({rare}, 1 << 20, 0), v, mask=keep)",
    "loads past the end": "tl.store(out + at, tl.load(x + at + tl.where({rare}, 1 << 20, 0), mask=keep), mask=keep)",
    "is outside, but masked off": "tl.store(out + at + tl.where({rare}, 1 << 20, 0), v, mask=keep & (not {rare}))",
    "loads another's output": "if {rare}:\n    v += tl.load(out + first)\ntl.store(out + at, v, mask=keep)",
    "stores a scalar": "tl.store(out + at, v, mask=keep)\nif {rare}:\n    tl.store(out + 3, tl.sum(v))",
    "loops too far": (
        "for k in range(tl.where({rare}, 3, 1)):\n    tl.store(out + at + k * W, v + k, mask=keep & (at < 1 << 30))"
    ),
    "carries a pointer too far": (
        "p = out + at\nfor k in range(2):\n    tl.store(p, v, mask=keep & (k == 1))\n    p += tl.where({rare}, W, 0)"
    ),
    "turns a while loop again": (
        "k = 0\nwhile k < tl.where({rare}, 2, 1):\n    tl.store(out + at + k * W, v, mask=keep)\n    k += 1"
    ),
    "stores among atomics": "tl.atomic_add(out + first, v)\nif {rare}:\n    tl.store(out + first, v)",
    "adds among atomics": "tl.atomic_add(out + first, v)\nif {rare}:\n    tl.atomic_add(out + at, v, mask=keep)",
    "stores the same bytes": "tl.store(out + tl.where({rare}, first, at), tl.full(at.shape, 2.0, tl.float32), keep)",
    "asserts on a scalar": "tl.device_assert(not {rare}, 'odd')\ntl.store(out + at, v, mask=keep)",
    "asserts on a tile": "tl.device_assert(at + tl.where({rare}, -(1 << 20), 0) >= 0)\ntl.store(out + at, v, keep)",
    "divides by zero": "tl.store(out + at, v + 7 // tl.where({rare}, 0, t + 1), mask=keep)",
}
# How tile `t` lies in the buffers: its offsets, those of tile 0, and its mask.
TRITON_LAYOUTS = {
    "rows": ("t * W + i", "i", "at >= 0"),
    "ragged rows": ("t * W + i", "i", "i <= (t + W - 1) % W"),
    "tiles": ("(t // 4 * 4 + r) * W + t % 4 * 8 + c", "r * W + c", "at >= 0"),
}
# These have no base and strides, so their bytes are found lane by lane.
IRREGULAR_LAYOUTS = {
    "shuffled rows": ("t * W + (i ^ 5)", "i ^ 5", "at >= 0"),
    "rotated rows": ("t * W + (i + t) % W", "i", "at >= 0"),
    "odd lanes": ("t * W + i", "i", "(i & 1) == 1"),
    "triangles": ("(t // 4 * 4 + r) * W + t % 4 * 8 + c", "r * W + c", "r * r >= c"),
}
_TRITON = """import triton
import triton.language as tl

@triton.jit
def planted(x, out, tiles, odd, W: tl.constexpr):
    i, r, c = tl.arange(0, W), tl.arange(0, 4)[:, None], tl.arange(0, 8)[None, :]
    {each_tile}
        at = {at}
        first = {first}
        keep = {keep}
        v = tl.load(x + at, mask=keep, other=0.0) + t
        {last}
"""
_ONE_TILE = "t = tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)\n    if W:"
_MANY_TILES = "for t in range(tl.program_id(0), tiles, tl.num_programs(0)):"


def triton_case(oddity, layout, tiles, odd, persistent_blocks=None):
    """The text and the launch of a kernel over `tiles` tiles, a multiple of 4."""
    at, first, keep = (TRITON_LAYOUTS | IRREGULAR_LAYOUTS)[layout]
    last = TRITON_ODDITIES[oddity].format(rare="(t == odd)").replace("\n", "\n        ")
    each_tile = _MANY_TILES if persistent_blocks else _ONE_TILE
    text = _TRITON.format(each_tile=each_tile, at=at, first=first, keep=keep, last=last)
    buffer = {"dtype": "float32", "shape": [tiles * WIDTH]}
    arguments = {"x": buffer | {"role": "in"}, "out": buffer | {"role": "inout"}, "tiles": tiles, "odd": odd}
    grid = [persistent_blocks] if persistent_blocks else [tiles // 4, 4]
    return text, {"grid": grid, "constexpr": {"W": WIDTH}, "args": arguments}


MATMUL = """import triton
import triton.language as tl

@triton.jit
def planted(a, b, out, odd, shift):
    t, i = tl.program_id(0), tl.arange(0, 16)
    tile = i[:, None] * 16 + i[None, :]
    total = tl.zeros((16, 16), tl.float32)
    for k in range(1 + t % 3):
        total = tl.dot(tl.load(a + t * 256 + tile), tl.load(b + k * 256 + tile), total)
    tl.store(out + t * 256 + (t == odd).to(tl.int32) * shift + tile, tl.exp(total))
"""

_WHOLE = "memref<?xf32, #hivm.address_space<gm>>"
_PART = "memref<?xf32, strided<[1], offset: ?>, #hivm.address_space<gm>>"
_TILE = "memref<64xf32, #hivm.address_space<ub>>"
_WINDOW = "memref<?xf32, strided<[1], offset: ?>, #hivm.address_space<ub>>"
_SET = "hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]"
_WAIT = "hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]"
_SPARE_SET, _SPARE_WAIT = (line.replace("ID0", "ID5") for line in (_SET, _WAIT))

_HIVM_PARTS = {
    "size": "arith.addi %c64, %c0 : index",
    "shift": "arith.addi %c0, %c0 : index",
    "target": "arith.addi %at, %c0 : index",
    "sync": f"{_SET}\n{_WAIT}",
    "after": "",
}
HIVM_ODDITIES = {
    "none": {},
    "is shorter": {"size": "arith.select %rare, %c8, %c64 : index"},
    "is empty": {"size": "arith.select %rare, %c0, %c64 : index"},
    "is too long": {"size": "arith.select %rare, %c72, %c64 : index"},
    "overruns its buffer": {"shift": "arith.select %rare, %c8, %c0 : index"},
    "is longer than its room": {
        "shift": "arith.addi %c8, %c0 : index",
        "size": "arith.select %rare, %c64, %c8 : index",
    },
    "is misaligned": {"shift": "arith.select %rare, %c1, %c0 : index", "size": "arith.addi %c8, %c0 : index"},
    "stores over the first tile": {"target": "arith.select %rare, %c0, %at : index"},
    "stores over the next tile": {"target": "arith.select %rare, %next, %at : index"},
    "stores past the end": {"target": "arith.select %rare, %far, %at : index"},
    "has no flag": {"sync": f"scf.if %rare {{\n}} else {{\n{_SET}\n{_WAIT}\n}}"},
    "has a barrier": {"sync": f"scf.if %rare {{\nhivm.hir.pipe_barrier[<PIPE_ALL>]\n}} else {{\n{_SET}\n{_WAIT}\n}}"},
    "waits once more": {"after": f"scf.if %rare {{\n{_WAIT}\n}}"},
    "sets once more": {"after": f"scf.if %rare {{\n{_SPARE_SET}\n}}"},
    "waits for another id": {
        "sync": f"%id = arith.extui %rare : i1 to i64\n{_SET}\n{_WAIT.replace('<EVENT_ID0>', '%id')}"
    },
    "waits more often than it sets": {
        "after": f"""%some = arith.remui %t, %c3 : index
            %sets = arith.addi %some, %c4 : index
            %one = arith.select %rare, %c1, %c0 : index
            %fewer = arith.minui %one, %some : index
            %waits = arith.addi %sets, %fewer : index
            scf.for %j = %c0 to %sets step %c1 {{\n{_SPARE_SET}\n}}
            scf.for %j = %c0 to %waits step %c1 {{\n{_SPARE_WAIT}\n}}"""
    },
    "hands a flag to its next iteration": {
        "after": f"""%later = arith.addi %odd, %blocks : index
            %follows = arith.cmpi eq, %t, %later : index
            scf.if %rare {{\n{_SPARE_SET}\n}}
            scf.if %follows {{\n{_SPARE_WAIT}\n}}"""
    },
    "doubles its offset too often": {
        "target": """scf.for %j = %c0 to %c3 step %c1 iter_args(%so_far = %at) -> index {
            %twice = arith.addi %so_far, %so_far : index
            %chosen = arith.select %rare, %twice, %so_far : index
            scf.yield %chosen : index
            }"""
    },
    "loads what it stored": {
        "after": f"""%again = arith.select %rare, %at, %spare : index
            %back = memref.reinterpret_cast %y to offset: [%again], sizes: [%c8], strides: [1] : {_WHOLE} to {_PART}
            %other = hivm.hir.pointer_cast(%high) : {_TILE}
            %room = memref.subview %other[%c0] [%c8] [1] : {_TILE} to {_WINDOW}
            hivm.hir.load ins(%back : {_PART}) outs(%room : {_WINDOW})"""
    },
}
_HIVM = """func.func @planted(%x: {whole}, %y: {whole}, %tiles: index, %odd: index) {{
{constants}
%low = arith.constant 0 : i64
%high = arith.constant 1024 : i64
%far = arith.constant 10000000 : index
%spare = arith.muli %tiles, %c64 : index
%b = hivm.hir.get_block_idx -> i64
%n = hivm.hir.get_block_num -> i64
%block = arith.index_cast %b : i64 to index
%blocks = arith.index_cast %n : i64 to index
%tile = hivm.hir.pointer_cast(%low) : {tile}
scf.for %t = %block to %tiles step %blocks {{
%rare = arith.cmpi eq, %t, %odd : index
%at = arith.muli %t, %c64 : index
%next = arith.addi %at, %c64 : index
%size = {size}
%shift = {shift}
%target = {target}
%from = memref.reinterpret_cast %x to offset: [%at], sizes: [%size], strides: [1] : {whole} to {part}
%into = memref.reinterpret_cast %y to offset: [%target], sizes: [%size], strides: [1] : {whole} to {part}
%window = memref.subview %tile[%shift] [%size] [1] : {tile} to {window}
hivm.hir.load ins(%from : {part}) outs(%window : {window})
{sync}
hivm.hir.store ins(%window : {window}) outs(%into : {part})
{after}
hivm.hir.pipe_barrier[<PIPE_ALL>]
}}
return
}}"""


# Block `odd` jumps past the flag.
BRANCHING_HIVM = f"""func.func @branching(%x: {_WHOLE}, %y: {_WHOLE}, %odd: i64, %back: index) {{
%c0 = arith.constant 0 : index
%c64 = arith.constant 64 : index
%low = arith.constant 0 : i64
%b = hivm.hir.get_block_idx -> i64
%block = arith.index_cast %b : i64 to index
%at = arith.muli %block, %c64 : index
%tile = hivm.hir.pointer_cast(%low) : {_TILE}
%from = memref.reinterpret_cast %x to offset: [%at], sizes: [%c64], strides: [1] : {_WHOLE} to {_PART}
hivm.hir.load ins(%from : {_PART}) outs(%tile : {_TILE})
%rare = arith.cmpi eq, %b, %odd : i64
cf.cond_br %rare, ^store(%back : index), ^sync
^sync:
{_SET}
{_WAIT}
cf.br ^store(%c0 : index)
^store(%shift: index):
%target = arith.subi %at, %shift : index
%into = memref.reinterpret_cast %y to offset: [%target], sizes: [%c64], strides: [1] : {_WHOLE} to {_PART}
hivm.hir.store ins(%tile : {_TILE}) outs(%into : {_PART})
hivm.hir.pipe_barrier[<PIPE_ALL>]
return
}}"""


def hivm_case(oddity, tiles, odd, persistent_blocks=None):
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 3, 4, 8, 64, 72))
    types = {"whole": _WHOLE, "part": _PART, "tile": _TILE, "window": _WINDOW}
    text = _HIVM.format(constants=constants, **types, **(_HIVM_PARTS | HIVM_ODDITIES[oddity]))
    buffer = {"dtype": "float32", "shape": [tiles * 64 + 8]}
    return text, {"grid": [persistent_blocks or tiles], "args": {"0": buffer, "1": buffer, "2": tiles, "3": odd}}
