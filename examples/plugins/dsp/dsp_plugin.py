"""A machine of its own, with three ops, and the frontend for its assembly language: see scale.dsp."""

from pathlib import Path

import numpy as np

from tiletick import kit

TILE = 256


class Move(kit.PipeOp):
    lanewise = True
    source = kit.Operand(kit.Mode.READ)
    target = kit.Operand(kit.Mode.WRITE)

    def cycles(self, figures, source, target):
        return figures["dma.setup"] + np.prod(target.shape) * target.dtype.bits / 8 / figures["dma.rate"]

    def compute(self, source):
        return source


class Fetch(Move, name="fetch"):
    pipe = "IN"


class Put(Move, name="put"):
    pipe = "OUT"


class Scale(kit.PipeOp, name="scale"):
    pipe = "ALU"
    lanewise = True
    source = kit.Operand(kit.Mode.READ)
    target = kit.Operand(kit.Mode.WRITE)
    factor = kit.Attribute()

    def cycles(self, figures, source, target):
        return np.prod(target.shape) / figures["alu.lanes"]

    def compute(self, source):
        return source * self.factor


class Assembly:
    """Each block works on one tile of `x`."""

    name = "dsp"

    def accepts(self, request):
        return request.name.endswith(".dsp")

    def load(self, request):
        b = kit.MachineBuilder(Path(request.name).stem, "dsp")
        b.site = kit.Site(request.name, 1)
        x = b.view(b.pointer("x", kit.F32), b.block_index() * TILE, [TILE])
        tile = b.buffer("tile", [TILE], kit.F32, "SRAM", address=0)
        for number, line in enumerate(request.text.split("\n"), 1):
            b.site = kit.Site(request.name, number)
            match line.partition("#")[0].split():
                case ["fetch"]:
                    b.instruction(Fetch, x, tile)
                case ["scale", factor] if factor.isdecimal():
                    b.instruction(Scale, tile, tile, factor=int(factor))
                case ["put"]:
                    b.instruction(Put, tile, x)
                case ["set", source, target]:
                    b.set_flag(source, target)
                case ["wait", source, target]:
                    b.wait_flag(source, target)
                case ["barrier", pipe]:
                    b.pipe_barrier(pipe)
                case [word, *_]:
                    raise b.error(f"this is not how `{word}` is written, or there is no such instruction")
        ramp = np.arange(8 * TILE, dtype=np.float32)
        return [kit.workload(b.finish(), request, grid=8, arguments={"x": ramp}, target="Dsp4")]


@kit.hookimpl
def tiletick_targets():
    return [kit.Machine("dsp", Path(__file__).parent, kit.PipeTarget)]


@kit.hookimpl
def tiletick_frontends():
    return [Assembly()]
