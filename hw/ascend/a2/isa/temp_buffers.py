"""The `temp_buffer` of a vector op. A template writes as much of it as it needs, whatever size it was given."""

from collections.abc import Sequence

from tiletick.hw.ascend.a2.costs import Expansion
from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.ops import AscendOp
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import Allocation, Pattern, View
from tiletick.sim.machine.instruction import Access, access
from tiletick.sim.sizes import round_up
from tiletick.sim.timeline.findings import Finding, Label


def scratch_accesses(
    op: AscendOp,
    context: Context,
    expansion: Expansion,
    temps: Sequence[View],
    operands: Sequence[View],
    *,
    at_zero: bool,
) -> list[Access]:
    """What the op scribbles on. Reports a temp buffer that is missing, too small, or on top of an operand."""
    given = [access(view, Mode.SCRATCH) for view in temps if view.layout.size]
    # The compiler has yet to allocate temp buffers in IR that is not final, and our own lowering does without them.
    if not (expansion.scratch and op.final):
        return given
    if not temps:
        return _missing(op, context, expansion.scratch, operands, at_zero=at_zero)
    temp = temps[0]
    written = Access(temp.allocation, temp.address, Pattern(max(expansion.scratch, temp.layout.nbytes)), Mode.SCRATCH)
    # No other buffer can start in the rest of its last block.
    room = round_up(temp.layout.nbytes, BLOCK)
    if room < expansion.least_temp:
        context.run.observe(_too_small(op, temp, expansion.scratch))
    elif victim := _first_hit(temp.address, expansion.least_temp, operands):
        context.run.observe(_on_operand(op, temp, expansion.least_temp, victim))
    return [written]


def _first_hit(address: int, size: int, operands: Sequence[View]) -> View | None:
    for view in operands:
        start, pattern = view.footprint()
        if start < address + size and address < start + pattern.extent:
            runs = start + pattern.offsets()
            if ((runs < address + size) & (address < runs + pattern.run)).any():
                return view
    return None


def _missing(op: AscendOp, context: Context, size: int, operands: Sequence[View], *, at_zero: bool) -> list[Access]:
    message = f"`{op.name}` on line {op.site.line} has no `temp_buffer`, but its template writes {size} bytes of one"
    finding = Finding("bounds", "error", message, [Label(op.site, f"needs {size} bytes of scratch space")])
    finding.fix = f"give it a `temp_buffer` of {size} bytes of UB that no live buffer shares"
    finding.details = {"fault": "missing temp buffer", "needed": size}
    accesses = []
    if not at_zero:
        finding.notes.append("the template then writes to address 0 or to an arbitrary one, depending on the release")
    elif victim := _first_hit(0, size, operands):
        finding.notes.append(f"the template then writes UB bytes 0..{size - 1}, which hold {victim.allocation.name}")
    else:
        # This is harmless unless those bytes are in use, which the checks for races and overlap decide.
        finding.severity = "warning"
        finding.notes.append(f"the template then writes UB bytes 0..{size - 1}, whatever they hold")
        stand_in = Allocation("its missing temp_buffer", "UB", "UB", 0, size, op.site)
        accesses.append(Access(stand_in, 0, Pattern(size), Mode.SCRATCH))
    context.run.observe(finding)
    return accesses


def _too_small(op: AscendOp, temp: View, size: int) -> Finding:
    name, given = temp.allocation.name, temp.layout.nbytes
    return Finding(
        "bounds",
        "error",
        f"`{op.name}` on line {op.site.line} writes {size} bytes of its `temp_buffer` {name}, which has {given}",
        [Label(op.site, f"writes {size - given} bytes past {name}"), Label(temp.allocation.site, f"{given} bytes")],
        ["a template writes as much of its temp buffer as the operands' shapes need, and never looks at its size"],
        f"make {name} at least {size} bytes ({size * 8 // temp.dtype.bits} x {temp.dtype.name})",
        details={"fault": "small temp buffer", "buffer": name, "needed": size, "size": given},
    )


def _on_operand(op: AscendOp, temp: View, size: int, victim: View) -> Finding:
    name, other = temp.allocation.name, victim.allocation.name
    return Finding(
        "overlap",
        "error",
        f"`{op.name}` on line {op.site.line} uses UB bytes {temp.address}..{temp.address + size - 1} as its "
        f"`temp_buffer` {name}, and its operand {other} lies there",
        [Label(op.site, f"overwrites {other} while it works"), Label(temp.allocation.site, f"places {name}")],
        fix=f"move {name} so that it shares no byte with the op's sources and results",
        details={"fault": "temp buffer on an operand", "buffers": [other, name], "space": "UB"},
    )
