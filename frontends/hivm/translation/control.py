"""The loop over programs, and the ops of `scope` and `annotation`."""

from collections.abc import Sequence

from tiletick.frontends.hivm.launcher import Fold
from tiletick.frontends.hivm.translation.translator import StreamTranslator
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation import control
from tiletick.frontends.mlir.translation.translator import Rule
from tiletick.sim.ir.arith import AddI, DivSI, MinSI, MulI, RemSI, SubI
from tiletick.sim.ir.control import ForOp
from tiletick.sim.ir.values import Value


def _for(translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    loop, fold = control.for_loop(translator, operation), translator.fold
    if fold and operation in fold.loops:
        loop.over_programs = True
        if fold.batch > 1:
            translator.ops.pop()  # its new bounds have to be computed before it
            _count_batches(translator, fold, loop)
            translator.ops.append(loop)
    return loop.results


def _count_batches(translator: StreamTranslator, fold: Fold, loop: ForOp) -> None:
    """Makes a pipelined loop over programs count its batches."""
    dtype, binary = loop.step.dtype, translator.binary
    cores, batch = translator.constant(fold.cores, dtype), translator.constant(fold.batch, dtype)
    number, first_program = Value(dtype), loop.index
    with translator.region() as start:
        block = binary(RemSI, number, cores)
        earlier = binary(MulI, binary(SubI, number, block), batch)
        translator.create(AddI, [earlier, block], [first_program])
    loop.body.arguments = ForOp.new_body(number, loop.arguments).arguments
    loop.body.ops[:0] = start.entry.ops
    in_whole_waves = binary(MulI, binary(DivSI, loop.upper, loop.step), cores)
    in_last_wave = binary(MinSI, binary(RemSI, loop.upper, loop.step), cores)
    loop.upper, loop.step = binary(AddI, in_whole_waves, in_last_wave), cores


RULES: dict[str, Rule] = {
    "scf.for": _for,
    "scope.scope": control.scope,
    "scope.return": control.leave,
    "annotation.mark": control.no_effect,
}
