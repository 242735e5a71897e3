"""func, scf, cf and scope."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import islice

from tiletick.frontends.hivm.kernels import has_body
from tiletick.frontends.hivm.launcher import Fold
from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation.translator import Builder, Enclosing, Rule
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import PROGRAM_LOOP

# A loop mapped to cores runs only the iterations of the core that it is on.
_MAPPINGS = {"hivm.block": ("block_index", "block_count"), "hivm.sub_block": ("sub_index", "sub_count")}


def with_regions(builder: Builder, operation: Operation, name: str, operands: Sequence[Value]) -> list[Value]:
    regions = [builder.region(region, Enclosing(operation)) for region in operation.regions]
    if len(regions) != (1 if name == "scope" else 2):
        raise InputError(f"{operation.name} cannot have {len(regions)} regions")
    results = builder.fresh(operation.results)
    builder.emit(name, operands, results, regions=regions)
    return results


def _scope(builder: Builder, operation: Operation) -> list[Value]:
    return with_regions(builder, operation, "scope", ())


def _if(builder: Builder, operation: Operation) -> list[Value]:
    return with_regions(builder, operation, "if", builder.group(operation, "condition"))


def _while(builder: Builder, operation: Operation) -> list[Value]:
    return with_regions(builder, operation, "while", builder.group(operation, "inits"))


def _mapped(builder: Builder, bounds: Sequence[Value], mapping: object) -> tuple[Value, Value, Value]:
    lower, upper, step = bounds
    if mapping is None:
        return lower, upper, step
    if mapping not in _MAPPINGS:
        raise InputError(f"the loop mapping {mapping} is not modelled")
    position, count = (
        builder.compute(
            "muli", step, builder.compute("index_cast", builder.compute(name), result=step.dtype), result=step.dtype
        )
        for name in _MAPPINGS[str(mapping)]
    )
    return builder.compute("addi", lower, position, result=step.dtype), upper, count


def _for(builder: Builder, operation: Operation) -> list[Value]:
    bounds = [builder.operand(operation, name) for name in ("lowerBound", "upperBound", "step")]
    return counted_loop(builder, operation, bounds, builder.group(operation, "initArgs"))


def counted_loop(
    builder: Builder, operation: Operation, bounds: Sequence[Value], initial: Sequence[Value]
) -> list[Value]:
    (body,) = operation.regions
    lower, upper, step = _mapped(builder, bounds, operation.attributes.get("mapping", (None,))[0])
    arguments = builder.fresh(body.blocks[0].arguments)
    region = builder.region(body, Enclosing(operation, (arguments[0], lower, upper, step)), arguments)
    region.entry.arguments = arguments
    results = builder.fresh(operation.results)
    attributes = {}
    if builder.fold and operation in builder.fold.loops:
        attributes[PROGRAM_LOOP] = True
        if builder.fold.batch > 1:
            upper, step = _count_batches(builder, builder.fold, region.entry, upper, step)
    builder.emit("for", [lower, upper, step, *initial], results, regions=[region], attributes=attributes)
    return results


def _count_batches(builder: Builder, fold: Fold, body: Block, programs: Value, step: Value) -> tuple[Value, Value]:
    """Makes a pipelined loop over programs count its batches. Returns its new end and step."""
    dtype = step.dtype
    cores, batch = builder.constant(fold.cores, dtype), builder.constant(fold.batch, dtype)
    number, (first_program, *carried) = Value(dtype), body.arguments

    def compute(name: str, *operands: Value) -> Value:
        return builder.compute(name, *operands, result=dtype)

    def find_first_program() -> None:
        block = compute("remsi", number, cores)
        earlier = compute("muli", compute("subi", number, block), batch)
        builder.compute("addi", earlier, block, result=first_program)

    body.arguments = [number, *carried]
    body.ops[:0] = builder.nested((), find_first_program).ops
    in_whole_waves = compute("muli", compute("divsi", programs, step), cores)
    in_last_wave = compute("minsi", compute("remsi", programs, step), cores)
    return compute("addi", in_whole_waves, in_last_wave), cores


def _loop_nest(builder: Builder, operation: Operation) -> list[Value]:
    """scf.forall and scf.parallel. A core runs its iterations one after another."""
    if operation.results:
        raise InputError(f"{operation.name} with results is not modelled")
    if operation.name == "scf.parallel":
        columns = [builder.group(operation, name) for name in ("lowerBound", "upperBound", "step")]
    else:
        columns = [
            builder.mixed(operation.attributes[f"static{name}"], builder.group(operation, f"dynamic{name}"))
            for name in ("LowerBound", "UpperBound", "Step")
        ]
    (body,) = operation.regions
    counters = builder.fresh(body.blocks[0].arguments)
    if len(counters) > 8:
        raise InputError("a loop nest may have at most 8 dimensions")
    mappings = operation.attributes.get("mapping") or [None] * len(counters)
    loops = [
        (counter, *_mapped(builder, bounds, mapping))
        for counter, bounds, mapping in zip(counters, zip(*columns), mappings, strict=True)
    ]
    builder.enclosing += (Enclosing(operation, loop) for loop in loops)
    region = builder.region(body, Enclosing(operation), counters)
    del builder.enclosing[len(builder.enclosing) - len(loops) :]
    block = builder.nested((), partial(builder.emit, "scope", regions=[region]))
    for counter, *bounds in reversed(loops):
        block.arguments = [counter]
        block = builder.nested((), partial(builder.emit, "for", bounds, regions=[Region([block])]))
    builder.ops += block.ops
    return []


def _index_switch(builder: Builder, operation: Operation) -> list[Value]:
    def arm(region: tree.Region) -> None:
        passed = builder.fresh(operation.results)
        builder.emit("scope", (), passed, regions=[builder.region(region, Enclosing(operation))])
        builder.emit("yield", passed)

    def test(case: int, matched: Block, otherwise: Block) -> None:
        condition = builder.equals(builder.operand(operation, "arg"), case)
        builder.emit("cond_branch", [condition], roles=["condition"], successors=[matched, otherwise])

    default, *arms = [builder.nested((), partial(arm, region)) for region in operation.regions]
    blocks = [default]
    for case, matched in reversed(list(zip(operation.attributes["cases"], arms, strict=True))):
        blocks[:0] = [builder.nested((), partial(test, case, matched, blocks[0])), matched]
    results = builder.fresh(operation.results)
    builder.emit("scope", (), results, regions=[Region(blocks)])
    return results


def _call(builder: Builder, operation: Operation) -> list[Value]:
    name = operation.attributes["callee"]
    callee = builder.source.module.symbols.get(name)
    if callee is None or callee.name != "func.func" or not has_body(callee):
        raise InputError(f"@{name} is called, but its body is not in this module")
    if any(callee is outer for outer, _ in builder.enclosing):
        raise InputError(f"@{name} is recursive, which is not modelled")
    region = builder.region(callee.regions[0], Enclosing(callee), builder.group(operation, "operands"))
    results = builder.fresh(operation.results)
    builder.emit("scope", (), results, regions=[region])
    return results


def _yield(builder: Builder, operation: Operation) -> list[Value]:
    builder.emit("yield", builder.group(operation, "operands"))
    return []


def _condition(builder: Builder, operation: Operation) -> list[Value]:
    builder.emit("condition", [builder.operand(operation, "condition"), *builder.group(operation, "args")])
    return []


def _branch(builder: Builder, operation: Operation) -> list[Value]:
    (label,) = operation.successors
    builder.emit("branch", builder.group(operation, "destOperands"), successors=[builder.successor(label)])
    return []


def _fork(
    builder: Builder, condition: Value, true: Sequence[Value], false: Sequence[Value], successors: Sequence[Block]
) -> None:
    roles = ["condition", *["true"] * len(true), *["false"] * len(false)]
    builder.emit("cond_branch", [condition, *true, *false], roles=roles, successors=successors)


def _conditional_branch(builder: Builder, operation: Operation) -> list[Value]:
    taken, not_taken = map(builder.successor, operation.successors)
    true, false = (builder.group(operation, name) for name in ("trueDestOperands", "falseDestOperands"))
    _fork(builder, builder.operand(operation, "condition"), true, false, [taken, not_taken])
    return []


def _switch(builder: Builder, operation: Operation) -> list[Value]:
    default, *targets = map(builder.successor, operation.successors)
    passed = iter(builder.group(operation, "caseOperands"))
    attributes = operation.attributes
    cases = zip(attributes.get("case_values", ()), attributes["case_operand_segments"], targets, strict=True)
    for case, count, target in cases:
        otherwise = builder.extra_block(Block())
        matches = builder.equals(builder.operand(operation, "flag"), case)
        _fork(builder, matches, list(islice(passed, count)), (), [target, otherwise])
        builder.ops = otherwise.ops
    builder.emit("branch", builder.group(operation, "defaultOperands"), successors=[default])
    return []


def no_effect(builder: Builder, operation: Operation) -> list[Value]:
    return []


RULES: dict[str, Rule] = {
    **dict.fromkeys(("scope.scope", "scf.execute_region", "memref.alloca_scope"), _scope),
    **dict.fromkeys(("scf.yield", "affine.yield", "scope.return", "func.return", "memref.alloca_scope.return"), _yield),
    **dict.fromkeys(("scf.forall", "scf.parallel"), _loop_nest),
    **dict.fromkeys(("scf.reduce", "scf.forall.in_parallel", "annotation.mark", "llvm.intr.assume"), no_effect),
    "scf.for": _for,
    "scf.if": _if,
    "scf.while": _while,
    "scf.condition": _condition,
    "scf.index_switch": _index_switch,
    "func.call": _call,
    "cf.br": _branch,
    "cf.cond_br": _conditional_branch,
    "cf.switch": _switch,
}
