"""func, scf and cf."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from tiletick.frontends.mlir.modules import FUNCTION, has_body
from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation.translator import Counting, Enclosing, Rule, Translator
from tiletick.sim.dtypes import I64
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arith import AddI, IndexCast, MulI
from tiletick.sim.ir.control import (
    BranchOp,
    CondBranchOp,
    ConditionOp,
    ControlOp,
    ForOp,
    IfOp,
    ScopeOp,
    WhileOp,
    YieldOp,
)
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.ir.values import Value

_MAX_DIMENSIONS = 8

Bounds = Sequence[Value]
"""The lower one, the upper one and the step."""


def _checked(op: ControlOp) -> Sequence[Value]:
    """Its results, if the input passes on as many values as are expected."""
    for problem in op.problems():
        raise InputError(problem)
    return op.results


def _regions(translator: Translator, operation: Operation, count: int) -> list[Region]:
    if len(operation.regions) != count:
        raise InputError(f"{operation.name} cannot have {len(operation.regions)} regions")
    return [translator.translate_region(region, Enclosing(operation)) for region in operation.regions]


def scope(translator: Translator, operation: Operation) -> Sequence[Value]:
    (region,) = _regions(translator, operation, 1)
    return _checked(translator.create(ScopeOp, (), translator.fresh(operation.results), region))


def branch_on(translator: Translator, operation: Operation, condition: Value) -> Sequence[Value]:
    then, otherwise = _regions(translator, operation, 2)
    return _checked(translator.create(IfOp, [condition], translator.fresh(operation.results), then, otherwise))


def _while(translator: Translator, operation: Operation) -> Sequence[Value]:
    initial = translator.group(operation, "inits")
    test, body = _regions(translator, operation, 2)
    return _checked(translator.create(WhileOp, initial, translator.fresh(operation.results), test, body))


def _mapped(translator: Translator, bounds: Bounds, mapping: object) -> Bounds:
    """A loop that is mapped to cores runs only the iterations of the core that it is on."""
    if mapping is None:
        return bounds
    if mapping not in translator.loop_mappings:
        raise InputError(f"the loop mapping {mapping} is not modelled")
    lower, upper, step = bounds
    first, stride = (
        translator.binary(MulI, step, translator.emit(IndexCast, [translator.emit(position, (), I64)], step.dtype))
        for position in translator.loop_mappings[str(mapping)]
    )
    return translator.binary(AddI, lower, first), upper, stride


def counted_loop(translator: Translator, operation: Operation, bounds: Bounds, initial: Sequence[Value]) -> ForOp:
    (body,) = operation.regions
    bounds = _mapped(translator, bounds, operation.attributes.get("mapping", (None,))[0])
    index, *carried = arguments = translator.fresh(body.blocks[0].arguments)
    region = translator.translate_region(body, Enclosing(operation, Counting(index, *bounds)), arguments)
    region.entry.arguments = ForOp.new_body(index, carried).arguments
    loop = translator.create(ForOp, [*bounds, *initial], translator.fresh(operation.results), region)
    _checked(loop)
    return loop


def for_loop(translator: Translator, operation: Operation) -> ForOp:
    bounds = [translator.operand(operation, role) for role in ("lowerBound", "upperBound", "step")]
    return counted_loop(translator, operation, bounds, translator.group(operation, "initArgs"))


def _parallel(translator: Translator, operation: Operation) -> Sequence[Value]:
    columns = [translator.group(operation, role) for role in ("lowerBound", "upperBound", "step")]
    return _loop_nest(translator, operation, list(zip(*columns)))


def _forall(translator: Translator, operation: Operation) -> Sequence[Value]:
    columns = [
        translator.mixed(operation.attributes[f"static{name}"], translator.group(operation, f"dynamic{name}"))
        for name in ("LowerBound", "UpperBound", "Step")
    ]
    return _loop_nest(translator, operation, list(zip(*columns)))


def _loop_nest(translator: Translator, operation: Operation, dimensions: Sequence[Bounds]) -> Sequence[Value]:
    """A core runs its iterations one after another."""
    if operation.results:
        raise InputError(f"{operation.name} with results is not modelled")
    (body,) = operation.regions
    counters = translator.fresh(body.blocks[0].arguments)
    if len(counters) > _MAX_DIMENSIONS:
        raise InputError(f"a loop nest may have at most {_MAX_DIMENSIONS} dimensions")
    mappings = operation.attributes.get("mapping") or [None] * len(counters)
    loops = [
        Counting(counter, *_mapped(translator, bounds, mapping))
        for counter, bounds, mapping in zip(counters, dimensions, mappings, strict=True)
    ]
    depth = len(translator.enclosing)
    translator.enclosing += (Enclosing(operation, loop) for loop in loops)
    region = translator.translate_region(body, Enclosing(operation), counters)
    del translator.enclosing[depth:]
    nest: ControlOp = ScopeOp.build(translator.site, (), (), [region])
    for counter, *bounds in reversed(loops):
        block = ForOp.new_body(counter)
        block.ops.append(nest)
        nest = ForOp.of(translator.site, bounds, block)
    translator.ops.append(nest)
    return ()


def _index_switch(translator: Translator, operation: Operation) -> Sequence[Value]:
    """A scope with a block for each test, and one for each arm."""

    def arm(region: tree.Region) -> Block:
        with translator.region() as holder:
            inner = translator.translate_region(region, Enclosing(operation))
            passed = _checked(translator.create(ScopeOp, (), translator.fresh(operation.results), inner))
            translator.create(YieldOp, passed)
        return holder.entry

    default, *arms = map(arm, operation.regions)
    blocks = [default]
    for case, matched in reversed(list(zip(operation.attributes["cases"], arms, strict=True))):
        with translator.region() as test:
            _fork(translator, translator.equals(translator.operand(operation, "arg"), case), [matched, blocks[0]])
        blocks[:0] = [test.entry, matched]
    return translator.create(ScopeOp, (), translator.fresh(operation.results), Region(blocks)).results


def _call(translator: Translator, operation: Operation) -> Sequence[Value]:
    name = operation.attributes["callee"]
    callee = translator.module.symbols.get(name)
    if callee is None or callee.name != FUNCTION or not has_body(callee):
        raise InputError(f"@{name} is called, but its body is not in this module")
    if any(callee is outer for outer, _ in translator.enclosing):
        raise InputError(f"@{name} is recursive, which is not modelled")
    region = translator.translate_region(callee.regions[0], Enclosing(callee), translator.group(operation, "operands"))
    return _checked(translator.create(ScopeOp, (), translator.fresh(operation.results), region))


def leave(translator: Translator, operation: Operation) -> Sequence[Value]:
    return translator.create(YieldOp, translator.group(operation, "operands")).results


def _condition(translator: Translator, operation: Operation) -> Sequence[Value]:
    operands = [translator.operand(operation, "condition"), *translator.group(operation, "args")]
    return translator.create(ConditionOp, operands).results


def _jump(translator: Translator, operation: Operation, role: str) -> Sequence[Value]:
    """To the operation's first successor."""
    op = translator.create(BranchOp, translator.group(operation, role))
    op.successors = [translator.successor(operation.successors[0])]
    return _checked(op)


def _fork(
    translator: Translator,
    condition: Value,
    successors: Sequence[Block],
    if_true: Sequence[Value] = (),
    if_false: Sequence[Value] = (),
) -> Sequence[Value]:
    op = translator.create(CondBranchOp, {"condition": condition, "true": if_true, "false": if_false})
    op.successors = successors
    return _checked(op)


def _conditional_branch(translator: Translator, operation: Operation) -> Sequence[Value]:
    successors = [translator.successor(label) for label in operation.successors]
    if_true, if_false = (translator.group(operation, role) for role in ("trueDestOperands", "falseDestOperands"))
    return _fork(translator, translator.operand(operation, "condition"), successors, if_true, if_false)


def _switch(translator: Translator, operation: Operation) -> Sequence[Value]:
    passed, attributes = iter(translator.group(operation, "caseOperands")), operation.attributes
    targets = [translator.successor(label) for label in operation.successors[1:]]
    cases = zip(attributes.get("case_values", ()), attributes["case_operand_segments"], targets, strict=True)
    for case, count, target in cases:
        otherwise = translator.extra_block()
        matches = translator.equals(translator.operand(operation, "flag"), case)
        _fork(translator, matches, [target, otherwise], list(islice(passed, count)))
        translator.ops = otherwise.ops
    return _jump(translator, operation, "defaultOperands")


def no_effect(translator: Translator, operation: Operation) -> Sequence[Value]:
    return ()


RULES: dict[str, Rule] = {
    **dict.fromkeys(("scf.execute_region", "memref.alloca_scope"), scope),
    **dict.fromkeys(("scf.yield", "affine.yield", "func.return", "memref.alloca_scope.return"), leave),
    **dict.fromkeys(("scf.reduce", "scf.forall.in_parallel", "llvm.intr.assume"), no_effect),
    "scf.for": lambda translator, op: for_loop(translator, op).results,
    "scf.if": lambda translator, op: branch_on(translator, op, translator.operand(op, "condition")),
    "scf.while": _while,
    "scf.condition": _condition,
    "scf.forall": _forall,
    "scf.parallel": _parallel,
    "scf.index_switch": _index_switch,
    "func.call": _call,
    "cf.br": partial(_jump, role="destOperands"),
    "cf.cond_br": _conditional_branch,
    "cf.switch": _switch,
}
