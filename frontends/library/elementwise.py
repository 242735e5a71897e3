"""Ops that compute each element from the same element of their inputs."""

from tiletick.frontends.library.device import Device
from tiletick.frontends.library.kernels import formulas
from tiletick.frontends.library.sweeping import Formula, map_tiles
from tiletick.frontends.library.tensor import Tensor
from tiletick.sim.io.source import InputError

UNARY = {
    **dict.fromkeys(("abs", "neg", "relu", "exp", "expm1", "sqr", "sqrt", "rsqrt", "log", "floor", "ceil"), 0),
    **dict.fromkeys(("sgn", "step", "not", "tanh", "elu", "sigmoid", "softplus", "reciprocal", "round", "trunc"), 0),
    **dict.fromkeys(("gelu", "gelu_erf", "gelu_quick", "silu", "hardswish", "hardsigmoid", "sin", "cos"), 0),
    "scale": 2,
    "clamp": 2,
    "leaky_relu": 1,
}
"""Each function, and how many parameters it takes."""
BINARY = ("add", "sub", "mul", "div", "max", "min", "eq", "ne", "lt", "le", "gt", "ge", "and", "or")


def unary(device: Device, name: str, out: Tensor, x: Tensor, *parameters: float) -> None:
    """A function of `UNARY`. Those with parameters are scale(factor, bias), clamp(low, high) and leaky_relu(slope)."""
    _require_unary(name, len(parameters))
    map_tiles(device, name, Formula(formulas.activate, [out], [x], (name, *parameters), temporaries=3, lean=True))


def binary(device: Device, name: str, out: Tensor, a: Tensor, b: Tensor) -> None:
    """A function of `BINARY`. An operand whose axis divides that of `out` repeats along it."""
    if name not in BINARY:
        raise InputError(f"there is no binary op `{name}`")
    map_tiles(device, name, Formula(formulas.combine, [out], [a, b], (name,), lean=True))


def glu(device: Device, name: str, out: Tensor, gate: Tensor, up: Tensor) -> None:
    """out = unary `name` of gate, times up. For a packed input, pass its halves (`narrow`)."""
    _require_unary(name, 0)
    map_tiles(device, f"{name}_glu", Formula(formulas.gate, [out], [gate, up], (name,), temporaries=2, least=4096))


def where(device: Device, out: Tensor, condition: Tensor, a: Tensor, b: Tensor) -> None:
    map_tiles(device, "where", Formula(formulas.choose, [out], [condition, a, b], lean=True))


def quantise(device: Device, out: Tensor, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> None:
    """x * scale + zero, rounded and saturated to int8."""
    map_tiles(device, "quantise", Formula(formulas.quantise, [out], [x, scale, zero]))


def adamw(
    device: Device,
    weights: Tensor,
    gradient: Tensor,
    mean: Tensor,
    square: Tensor,
    *,
    rate: float,
    step: int,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    decay: float = 0.0,
) -> None:
    """One step of the optimiser, counted from 1. The weights and both moments are updated in place."""
    parameters = rate, *betas, eps, decay, step
    map_tiles(
        device,
        "adamw",
        Formula(formulas.adamw, [weights, mean, square], [weights, gradient, mean, square], parameters, 2, lean=True),
    )


def _require_unary(name: str, parameters: int) -> None:
    if UNARY.get(name) != parameters:
        raise InputError(f"there is no unary op `{name}` with {parameters} parameters")
