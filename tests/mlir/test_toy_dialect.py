"""A frontend for another dialect, built on `frontends/mlir` alone."""

import re
from pathlib import Path

import pytest

from tiletick.frontends import mlir
from tiletick.frontends.mlir.modules import Module, parameters_of
from tiletick.frontends.mlir.syntax import Document, parse, split
from tiletick.frontends.mlir.syntax.attributes import AttributeSyntax
from tiletick.frontends.mlir.syntax.grammar import Definition, Grammar
from tiletick.frontends.mlir.syntax.standard import STANDARD
from tiletick.frontends.mlir.translation import standard
from tiletick.frontends.mlir.translation.storage import BufferRequests
from tiletick.frontends.mlir.translation.translator import Translator
from tiletick.frontends.mlir.translation.variables import find_variables
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import unbound
from tiletick.sim.ir.control import ForOp, IfOp
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.verifier import verify
from tiletick.sim.ir.views import Allocate, Subview

GRAMMAR = Grammar(
    STANDARD
    | {
        "toy.move": Definition.of("from to", "clauses", ins="from", outs="to"),
        "toy.signal": Definition.of("", "[ =channel ] attrs"),
    },
    attributes=AttributeSyntax(spaces={0: None, 7: "near"}),
)

KERNEL = """
func.func @twice(%a: index) -> index {
  %b = affine.apply affine_map<(d) -> (d * 2)>(%a)
  return %b : index
}
func.func @main(%far: memref<64xf32>, %n: index, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %near = memref.alloc() : memref<8xf32, 7>
  %last = memref.alloca() : memref<1xindex>
  memref.store %c0, %last[%c0] : memref<1xindex>
  scf.for %i = %c0 to %n step %c1 {
    %at = func.call @twice(%i) : (index) -> index
    %part = memref.subview %far[%at] [8] [1] : memref<64xf32> to memref<8xf32, strided<[1], offset: ?>>
    MOVE
    memref.store %at, %last[%c0] : memref<1xindex>
    scf.if %flag {
      toy.signal[3]
    }
  }
  %where = memref.load %last[%c0] : memref<1xindex>
  %x = memref.load %near[%c0] : memref<8xf32, #toy.space<near>>
  memref.store %x, %far[%where] : memref<64xf32>
  return
}
"""
CUSTOM = "toy.move ins(%part) outs(%near : memref<8xf32, 7>)"
GENERIC = '"toy.move"(%part, %near) : (memref<8xf32, strided<[1], offset: ?>>, memref<8xf32, #toy.space<near>>) -> ()'
MOVE, SIGNAL, PEEK, POKE = map(unbound.instruction, ("toy.move", "toy.signal", "peek", "poke"))


def instruction(translator, operation):
    groups = {role: translator.group(operation, role) for role in operation.operands}
    return translator.create(unbound.instruction(operation.name), groups, **operation.attributes).results


class ToyTranslator(Translator):
    rules = standard.RULES | dict.fromkeys(("toy.move", "toy.signal"), instruction)

    def space_of(self, memref):
        return {None: GLOBAL, "near": "SRAM"}[memref.type.space]

    def load_element(self, memref, indices, load=None):
        return self.emit(PEEK, {"memref": memref, "indices": indices}, memref.dtype)

    def store_element(self, value, memref, indices, store):
        self.create(POKE, {"value": value, "memref": memref, "indices": indices})


def translate(text):
    document = Document("toy.mlir", text)
    (module,) = Module.all_in(document.path, parse(document, split(document)[0], GRAMMAR))
    main, storage = module.symbols["main"], BufferRequests()
    translator = ToyTranslator(module, storage, find_variables(list(main.walk())))
    parameters: list[Value] = translator.fresh(parameters_of(main))
    body = translator.function_body(main, parameters)
    body.entry.arguments = [*parameters, *storage.arguments]
    verify("toy", body)
    return body, storage


@pytest.mark.parametrize("spelling", [CUSTOM, GENERIC], ids=["custom", "generic"])
def test_its_ops_mix_with_the_standard_ones(spelling):
    body, storage = translate(KERNEL.replace("MOVE", spelling))
    uses = DefUse(body)

    def only(kind, inside):
        (op,) = (op for op in inside.walk() if isinstance(op, kind))
        return op

    loop = only(ForOp, body)
    move = only(MOVE, loop.body)
    (source,), (target,) = move.group("from"), move.group("to")
    assert uses.maker(source, Subview).source is body.entry.arguments[0]
    assert (move.site.line, source.space, target.space) == (15, GLOBAL, "SRAM")
    (request,) = storage.on_chip
    assert (uses.maker(target, Allocate).address, request.size) == (request.address, 32)
    assert only(SIGNAL, only(IfOp, loop.body).then_block).attributes == {"channel": 3}
    # The one-element buffer has become a value that the loop carries.
    assert only(POKE, body).group("indices") == [carried.result for carried in loop.carried] != []
    assert only(POKE, body).group("value") == only(PEEK, body).results


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("toy.mvoe ins(%part) outs(%near)", "did you mean `toy.move`"),
        ("toy.move ins(%part)", "takes one operand as to"),
        ("hivm.hir.load ins(%part) outs(%near)", "hivm.hir.load is not known"),
    ],
)
def test_what_it_lacks_is_refused_with_the_line(line, cause):
    with pytest.raises(InputError, match=re.escape(cause)) as refusal:
        translate(KERNEL.replace("MOVE", line))
    assert refusal.value.site.line == 15


def test_the_package_does_not_mention_hivm_or_ascend():
    words = re.compile(r"hivm|hacc|ascend|bisheng|triton|PIPE_|\b(UB|L1|L0[ABC]|cbuf)\b", re.IGNORECASE)
    sources = Path(mlir.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if words.search(path.read_text().replace("ub.poison", ""))] == []
