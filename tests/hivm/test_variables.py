"""One-element stack buffers become registers, and must hold what they would as memory."""

import random

import pytest
from hivm.support import buffer, faults

import tiletick

VARIABLES = ("%x", "%y")
TYPE = "memref<1xindex>"


class Writer:
    """Random loops and branches that update two variables."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def load(self):
        name = self.name()
        return name, f"{name} = memref.load {self.random.choice(VARIABLES)}[%c0] : {TYPE}\n"

    def block(self, depth):
        kinds = ("update", "update", "for", "if", "while", "branch", "switch") if depth else ("update",)
        return "".join(getattr(self, f"_{self.random.choice(kinds)}")(depth - 1) for _ in range(2))

    def _update(self, depth):
        (a, first), (b, second), scaled, total = self.load(), self.load(), self.name(), self.name()
        return f"""{first}{second}{scaled} = arith.muli {a}, %c3 : index
            {total} = arith.addi {scaled}, {b} : index
            memref.store {total}, {self.random.choice(VARIABLES)}[%c0] : {TYPE}\n"""

    def _residue(self):
        (value, text), residue, test = self.load(), self.name(), self.name()
        text += f"{residue} = arith.remui {value}, %c3 : index\n{test} = arith.cmpi eq, {residue}, %c1 : index\n"
        return residue, test, text

    def _for(self, depth):
        trips, _, text = self._residue()
        return f"{text}scf.for {self.name()} = %c0 to {trips} step %c1 {{\n{self.block(depth)}}}\n"

    def _if(self, depth):
        _, test, text = self._residue()
        otherwise = f" else {{\n{self.block(depth)}}}" if self.random.random() < 0.5 else ""
        return f"{text}scf.if {test} {{\n{self.block(depth)}}}{otherwise}\n"

    def _while(self, depth):
        result, before, test, after, following = (self.name() for _ in range(5))
        return f"""{result} = scf.while ({before} = %c1) : (index) -> index {{
            {self.block(0)}{test} = arith.cmpi ult, {before}, %c3 : index
            scf.condition({test}) {before} : index
            }} do {{
            ^bb0({after}: index):
            {self.block(depth)}{following} = arith.addi {after}, %c1 : index
            scf.yield {following} : index
            }}\n"""

    def _branch(self, depth):
        _, test, text = self._residue()
        return f"""scf.execute_region {{
            {text}cf.cond_br {test}, ^taken, ^end
            ^taken:
            {self.block(depth)}cf.br ^end
            ^end:
            scf.yield
            }}\n"""

    def _switch(self, depth):
        residue, _, text = self._residue()
        first, second = (f"{{\n{self.block(depth)}scf.yield\n}}" for _ in range(2))
        return f"{text}scf.index_switch {residue} case 1 {first} default {second}\n"


def simulate(body, start=f"memref.store %c1, %x[%c0] : {TYPE}\nmemref.store %c3, %y[%c0] : {TYPE}"):
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 3))
    text = f"""func.func @f(%out: memref<2xindex>) {{
        {constants}%x = memref.alloca() : {TYPE}
        %y = memref.alloca() : {TYPE}
        {start}
        {body}%a = memref.load %x[%c0] : {TYPE}
        %b = memref.load %y[%c0] : {TYPE}
        memref.store %a, %out[%c0] : memref<2xindex>
        memref.store %b, %out[%c1] : memref<2xindex>
        return }}"""
    return tiletick.simulate(text=text, launch={"args": [buffer("i64", 2)]}, exact=True, notes=False)


@pytest.mark.parametrize("seed", range(20))
def test_registers_hold_what_memory_would(seed):
    body = Writer(seed).block(3)
    # A view keeps a buffer in memory.
    views = "".join(f"{name}_view = memref.cast {name} : {TYPE} to memref<?xindex>\n" for name in VARIABLES)
    in_registers, in_memory = simulate(body), simulate(views + body)
    assert in_registers.outputs["0"].tolist() == in_memory.outputs["0"].tolist()
    assert len(in_registers.timelines[0].accesses.row) == 2 < len(in_memory.timelines[0].accesses.row)


def test_one_that_is_read_before_it_is_written_is_still_reported():
    assert "uninitialised" in faults(simulate("", start=f"memref.store %c1, %x[%c0] : {TYPE}"))


def test_the_multi_buffer_counter_runs_on_through_outer_loops():
    body = f"""scf.for %i = %c0 to %c3 step %c1 {{
        scf.for %j = %c0 to %i step %c1 {{
        %count = hivm.hir.multi_buffer_counter -> i64
        %number = arith.index_cast %count : i64 to index
        memref.store %number, %x[%c0] : {TYPE}
        }} }}\n"""
    assert simulate(body).outputs["0"].tolist() == [2, 3]  # the inner body runs 0 + 1 + 2 times
