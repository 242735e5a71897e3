"""Vector ops whose every result element comes from the same element of each source."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from tiletick.hw.ascend.a2.costs import elementwise as templates
from tiletick.hw.ascend.a2.costs.elementwise import Chain, OneInstruction
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Routine
from tiletick.hw.ascend.a2.isa.operand_rules import MaskUse
from tiletick.hw.ascend.a2.isa.operands import Operands
from tiletick.hw.ascend.a2.isa.rounding import TO_WHOLE, convert, is_integer, unsigned
from tiletick.hw.ascend.a2.isa.vector import ManyToManyOp
from tiletick.sim.dtypes import I4, UNSIGNED, Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import arith
from tiletick.sim.ir.fields import Attribute
from tiletick.sim.ir.layout import View
from tiletick.sim.memory import spreads
from tiletick.sim.memory.spreads import Spread, selected, spread_of

Function = Callable[..., Any]

_COMPARISONS: dict[str, Function] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def _relu(x: Array) -> Any:
    return np.maximum(x, 0)


def _rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


def _divide(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if is_integer(a.dtype) else a / b


def _power(base: Array, exponent: Array) -> Any:
    if not is_integer(base.dtype):
        return np.power(base, exponent)
    # A negative power of an integer truncates to 0, unless the base is 1 or -1.
    return np.power(base, np.abs(exponent).clip(0)) * ((exponent >= 0) | (np.abs(base) == 1))


def _on_bits(function: Function) -> Function:
    def bitwise(*sources: Array) -> Any:
        dtype = sources[0].dtype
        return function(*sources) if is_integer(dtype) else function(*map(unsigned, sources)).view(dtype)

    return bitwise


class ElementwiseOp(ManyToManyOp):
    """A subclass gives its values as `function`, and its time as `cost`."""

    lanewise = True
    arity: ClassVar[int] = 2
    """How many sources it takes."""
    function: ClassVar[Function]
    """From the sources, as arrays, to the result."""
    spread: ClassVar[Spread] = spreads.lanewise
    """Which elements of the result are undefined, if some of the sources' are."""

    transpose = Attribute[Sequence[int]](())

    def problems(self) -> Iterator[str]:
        if len(self.src) != self.arity:
            yield f"the number of its sources must be {self.arity}, not {len(self.src)}"
        if not self.dst:
            yield "it needs a buffer as its operand `dst`"

    def effect(self, operands: Operands) -> Effect:
        return Effect(self.sources(operands), [operands.view("dst")], type(self).function, type(self).spread)

    def call(self, operands: Operands, effect: Effect) -> Call:
        return super().call(operands, effect)._replace(transposed=bool(self.transpose))

    def sources(self, operands: Operands) -> list[Any]:
        """In the order of the result's axes. Unit axes stretch, so the attribute `broadcast` needs no work."""
        order, shape = self.transpose, operands.view("dst").shape
        sources = operands.all("src")
        for position, view in enumerate(sources):
            if isinstance(view, View):
                if order:
                    view = view.window(tuple(view.shape[i] for i in order), tuple(view.strides[i] for i in order))
                if len(view.shape) == len(shape) and any(n not in (1, want) for n, want in zip(view.shape, shape)):
                    # The library takes the sizes from the result, and so reads past a source that is too short.
                    view = view.window(tuple(1 if n == 1 else want for n, want in zip(view.shape, shape)), view.strides)
                sources[position] = view
        return sources


class NativeOp(ElementwiseOp):
    """The hardware has an instruction for it."""

    in_place = True
    temp_at_zero = True


class VAdd(NativeOp, name="vadd"):
    function = np.add
    cost = OneInstruction("vadd")


class VSub(NativeOp, name="vsub"):
    function = np.subtract
    cost = OneInstruction("vadd", takes_scalar=False)


class VMul(NativeOp, name="vmul"):
    function = np.multiply
    cost = OneInstruction("vmul", "multiply")
    spread = spread_of(arith.MulI)


class VDiv(NativeOp, name="vdiv"):
    function = _divide
    cost = OneInstruction("vdiv", "divide", takes_scalar=False)


class VMax(NativeOp, name="vmax"):
    function = np.maximum
    cost = OneInstruction("vmax")


class VMin(NativeOp, name="vmin"):
    function = np.minimum
    cost = OneInstruction("vmax")


class VAbs(NativeOp, name="vabs"):
    arity = 1
    function = np.abs
    cost = OneInstruction("vmax")


class VRelu(NativeOp, name="vrelu"):
    arity = 1
    function = _relu
    cost = OneInstruction("vmax")


class VExp(NativeOp, name="vexp"):
    arity = 1
    function = np.exp
    cost = OneInstruction("vexp", "function")


class VLn(NativeOp, name="vln"):
    arity = 1
    function = np.log
    cost = OneInstruction("vln", "function")


class VSqrt(NativeOp, name="vsqrt"):
    arity = 1
    function = np.sqrt
    cost = OneInstruction("vsqrt", "divide")


class VRsqrt(NativeOp, name="vrsqrt"):
    arity = 1
    function = _rsqrt
    cost = OneInstruction("vrec", "divide")


class VRec(NativeOp, name="vrec"):
    arity = 1
    function = np.reciprocal
    cost = OneInstruction("vrec", "divide")


class VShl(NativeOp, name="vshl"):
    function = np.left_shift
    cost = OneInstruction("vlogic", needs_scalar=True)


class VShr(NativeOp, name="vshr"):
    function = np.right_shift  # the library ignores `round`
    cost = OneInstruction("vlogic", needs_scalar=True)


class VNot(NativeOp, name="vnot"):
    arity = 1
    function = _on_bits(np.invert)
    cost = OneInstruction("vlogic", bitwise=True)
    mask_use = MaskUse.LOGIC


class VAnd(NativeOp, name="vand"):
    function = _on_bits(np.bitwise_and)
    cost = OneInstruction("vlogic", takes_scalar=False, bitwise=True)
    spread = spread_of(arith.AndI)
    mask_use = MaskUse.LOGIC


class VOr(NativeOp, name="vor"):
    function = _on_bits(np.bitwise_or)
    cost = OneInstruction("vlogic", takes_scalar=False, bitwise=True)
    spread = spread_of(arith.OrI)
    mask_use = MaskUse.LOGIC


class VXor(ElementwiseOp, name="vxor"):
    function = _on_bits(np.bitwise_xor)
    cost = staticmethod(templates.exclusive_or)
    mask_use = MaskUse.LOGIC
    temp_at_zero = True


class VTanh(ElementwiseOp, name="vtanh"):
    arity = 1
    function = np.tanh
    cost = Chain(templates.TANH)


class VSin(ElementwiseOp, name="vsin"):
    arity = 1
    function = np.sin
    cost = Chain(templates.SINE)


class VCos(ElementwiseOp, name="vcos"):
    arity = 1
    function = np.cos
    cost = Chain(templates.SINE)


class VErf(ElementwiseOp, name="verf"):
    arity = 1
    function = np.vectorize(math.erf, otypes=[float])
    cost = Chain(templates.ERF)


class VMod(ElementwiseOp, name="vmod"):
    function = np.fmod
    cost = staticmethod(templates.modulo)


class VPow(ElementwiseOp, name="vpow"):
    function = _power
    cost = staticmethod(templates.power)


class VSel(ElementwiseOp, name="vsel"):
    arity = 3
    function = np.where
    cost = staticmethod(templates.select)
    spread = selected
    mask_use = MaskUse.CONDITION
    in_place = True


class VCmp(ElementwiseOp, name="vcmp"):
    mask_use = MaskUse.CONDITION

    compare_mode = Attribute("eq")

    def effect(self, operands: Operands) -> Effect:
        if self.compare_mode not in _COMPARISONS:
            raise InputError(f"`{self.compare_mode}` is not a comparison; those are {', '.join(_COMPARISONS)}")
        return Effect(self.sources(operands), [operands.view("dst")], _COMPARISONS[self.compare_mode])

    def template(self, routine: Routine, call: Call) -> None:
        templates.compare(routine, call, self.compare_mode)


class VCast(ElementwiseOp, name="vcast"):
    arity = 1
    cost = staticmethod(templates.cast)
    mask_use = MaskUse.CONDITION
    in_place = True

    round_mode = Attribute("rint")
    cast = Attribute("cast_signed")

    def effect(self, operands: Operands) -> Effect:
        target, mode, kind = operands.view("dst"), self.round_mode, self.cast
        if mode not in TO_WHOLE:
            raise InputError(f"`{mode}` is not a rounding mode")
        dtype = target.dtype.numpy
        if kind == "cast_unsigned" and target.dtype.kind == "int":
            dtype = UNSIGNED[target.dtype.bits].numpy

        def cast(x: Array) -> Array:
            if kind == "bitcast":
                return x.view(dtype)
            result = convert(unsigned(x) if kind == "cast_unsigned" and x.dtype.kind == "i" else x, dtype, mode)
            return result.clip(-8, 7) if target.dtype is I4 else result

        return Effect(self.sources(operands), [target], cast)


class VMulExt(ElementwiseOp, name="vmulext"):
    """Both halves of the full product. With one output, it is the high half."""

    cost = staticmethod(templates.wide_multiply)
    lanewise = False
    signed: ClassVar[bool] = True
    high_first: ClassVar[bool] = False

    def effect(self, operands: Operands) -> Effect:
        outputs = operands.all("dst")
        bits = outputs[0].dtype.bits

        def halves(a: Array, b: Array) -> Any:
            product = a.astype(np.int64) * b if self.signed else unsigned(a).astype(np.uint64) * unsigned(b)
            if len(outputs) == 1:
                return product >> bits
            return (product >> bits, product) if self.high_first else (product, product >> bits)

        return Effect(self.sources(operands), outputs, halves)


class VMulExtUI(VMulExt, name="vmulextui"):
    signed = False


class VMulExtended(VMulExt, name="vmulextended"):
    cost = staticmethod(templates.extended_multiply)
    high_first = True
