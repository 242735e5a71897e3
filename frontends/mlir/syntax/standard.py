"""The syntax of the standard dialects. `grammar.py` explains the notation."""

from typing import Any

from tiletick.frontends.mlir.syntax import control
from tiletick.frontends.mlir.syntax.grammar import Definition
from tiletick.frontends.mlir.syntax.tree import Dense, Operation
from tiletick.sim.io.source import InputError

STANDARD: dict[str, Definition] = {}

_SCALARS = """indices offsets sizes strides dynamicSizes output_shape byte_shift index flag lowerBound upperBound step
    dynamicLowerBound dynamicUpperBound dynamicStep lowerBoundOperands upperBoundOperands"""
_KINDS = dict.fromkeys(_SCALARS.split(), "scalar") | dict.fromkeys(("memref", "source", "target"), "memref")

# Generic form numbers these.
_PREDICATES = {
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge",
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
}


def _define(prefix: str, names: str, operands: str = "", form: str = "", **rest: Any) -> None:
    definition = Definition.of(operands, form, kinds=_KINDS, **rest)
    STANDARD.update((prefix + name, definition) for name in names.split())


def _name_predicate(operation: Operation) -> None:
    predicate, known = operation.attributes.get("predicate"), _PREDICATES[operation.name].split()
    if isinstance(predicate, bool):
        predicate = str(predicate).lower()
    elif isinstance(predicate, int) and 0 <= predicate < len(known):
        predicate = known[predicate]
    if predicate not in known:
        raise InputError(f"{operation.name} has no predicate {predicate!r}")
    operation.attributes["predicate"] = predicate


def _list_cases(operation: Operation) -> None:
    if isinstance(cases := operation.attributes.get("case_values"), Dense):
        operation.attributes["case_values"] = cases.elements


# fmt: off
# builtin, func, cf, scf
_define("builtin.", "module", reader=control.module)
_define("builtin.", "unrealized_conversion_cast", "inputs*", "$inputs* { : types } to results attrs")
_define("func.", "func", reader=control.function)
_define("func.", "call", "operands*", "=callee ( $operands* ) attrs : signature")
_define("", "scf.execute_region scf.forall.in_parallel memref.alloca_scope", reader=control.plain_region)
_define("", "func.return scf.yield affine.yield memref.alloca_scope.return", "operands*",
        "attrs $operands* { : types }")
_define("cf.", "br", "destOperands*", "^destOperands attrs")
_define("cf.", "cond_br", "condition trueDestOperands* falseDestOperands*",
        "$condition , ^trueDestOperands , ^falseDestOperands attrs")
_define("cf.", "switch", "flag defaultOperands* caseOperands*", reader=control.switch, normalise=_list_cases)
_define("cf.", "assert", "arg", "$arg , =msg attrs")
_define("scf.", "for", "lowerBound upperBound step initArgs*", reader=control.scf_for)
_define("scf.", "if", "condition", reader=control.scf_if)
_define("scf.", "while", "inits*", reader=control.scf_while)
_define("scf.", "condition", "condition args*", "( $condition ) attrs $args* { : types }")
_define("scf.", "index_switch", "arg", reader=control.index_switch)
_define("scf.", "forall", "dynamicLowerBound* dynamicUpperBound* dynamicStep* outputs*", reader=control.forall)
_define("scf.", "parallel", "lowerBound* upperBound* step* initVals*", reader=control.parallel)
_define("scf.", "reduce", "operands*", reader=control.reduce)

# arith, math, affine
_define("arith.", "constant", "", "attrs =value literal")
_define("arith.", """addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori shli shrsi
        shrui minsi minui maxsi maxui addf subf mulf divf remf minimumf maximumf minnumf maxnumf""",
        "lhs rhs", "$lhs , $rhs flags attrs : result")
_define("arith.", "mulsi_extended mului_extended", "lhs rhs", "$lhs , $rhs attrs : result again")
_define("arith.", "addui_extended", "lhs rhs", "$lhs , $rhs attrs : results")
_define("arith.", "cmpi cmpf", "lhs rhs", "=predicate , $lhs , $rhs flags attrs : boolean", normalise=_name_predicate)
_define("arith.", "select", "condition true_value false_value",
        "$condition , $true_value , $false_value attrs : last")
_define("arith.", "index_cast index_castui extsi extui trunci extf truncf sitofp uitofp fptosi fptoui bitcast",
        "in", "$in flags attrs : type to result")
_define("arith.", "negf", "operand", "$operand flags attrs : result")
_define("math.", """absf absi sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh
        tanh asinh acosh atanh erf ceil floor round roundeven trunc ctlz cttz ctpop""",
        "operand", "$operand flags attrs : result")
_define("math.", "powf ipowi atan2 copysign", "lhs rhs", "$lhs , $rhs flags attrs : result")
_define("math.", "fpowi", "lhs rhs", "$lhs , $rhs flags attrs : result , type")
_define("math.", "isnan isinf isfinite", "operand", "$operand flags attrs : boolean")
_define("math.", "fma", "a b c", "$a , $b , $c flags attrs : result")
_define("affine.", "apply min max", "operands*", "=map ( $operands* ) { [ $operands* ] } attrs index")
_define("affine.", "load", "memref indices*", "$memref subscripts:indices attrs : element")
_define("affine.", "store", "value memref indices*", "$value , $memref subscripts:indices attrs : type")
_define("affine.", "for", "lowerBoundOperands* upperBoundOperands* inits*", reader=control.affine_for)
_define("affine.", "if", "operands*", reader=control.affine_if)

# memref
_define("memref.", "alloc alloca", "dynamicSizes* symbolOperands*",
        "( $dynamicSizes* ) { [ $symbolOperands* ] } attrs : result")
_define("memref.", "dealloc", "memref", "$memref attrs : type")
_define("memref.", "assume_alignment", "memref", "$memref , number:alignment attrs : type")
_define("memref.", "cast memory_space_cast", "source", "$source attrs : type to result")
_define("memref.", "subview", "source offsets* sizes* strides*",
        "$source @offsets @sizes @strides attrs : type to result")
_define("memref.", "reinterpret_cast", "source offsets* sizes* strides*",
        "$source to offset : @offsets , sizes : @sizes , strides : @strides attrs : type to result")
_define("memref.", "view", "source byte_shift sizes*", "$source [ $byte_shift ] [ $sizes* ] attrs : type to result")
_define("memref.", "collapse_shape", "src", "$src =reassociation attrs : type into result")
_define("memref.", "expand_shape", "src output_shape*",
        "$src =reassociation { output_shape @output_shape } attrs : type into result")
_define("memref.", "reshape", "source shape", "$source ( $shape ) attrs : signature")
_define("memref.", "transpose", "in", "$in map:permutation attrs : type to result")
_define("memref.", "dim", "source index", "attrs $source , $index : type index")
_define("memref.", "rank", "memref", "$memref attrs : type index")
_define("memref.", "load", "memref indices*", "$memref [ $indices* ] attrs : element")
_define("memref.", "store", "value memref indices*", "$value , $memref [ $indices* ] attrs : type")
_define("memref.", "copy", "source target", "$source , $target attrs : type to type")
_define("memref.", "extract_strided_metadata extract_aligned_pointer_as_index", "source",
        "$source : type -> results attrs")
_define("memref.", "get_global", "", "=name : result attrs")
_define("memref.", "global", reader=control.memref_global)

# What else reaches memref-level IR
_define("llvm.", "inttoptr ptrtoint", "arg", "$arg attrs : type to result")
_define("llvm.", "intr.assume", "cond", "$cond attrs : type")
_define("llvm.", "mlir.constant", "", "( =value ) attrs : result")
_define("", "llvm.mlir.undef llvm.mlir.poison ub.poison", "", "attrs : result")
# fmt: on
