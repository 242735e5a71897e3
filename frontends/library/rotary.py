"""Rotary position embedding, in ggml's modes and with YaRN."""

from collections.abc import Sequence
from math import ceil, floor, log, pi
from typing import NamedTuple

import numpy as np

from tiletick.frontends.library.device import Device
from tiletick.frontends.library.kernels import formulas
from tiletick.frontends.library.movement import moving
from tiletick.frontends.library.sweeping import Formula, map_tiles
from tiletick.frontends.library.tensor import Tensor
from tiletick.sim.dtypes import F32, Array
from tiletick.sim.io.source import InputError

MODES = ("normal", "neox", "mrope", "imrope", "vision")
_STREAMS = 4
"""The modes with sections give a token a position in time, height, width and one more."""


class Rotation(NamedTuple):
    """ggml's rope parameters."""

    dimensions: int
    mode: str = "normal"
    base: float = 10000.0
    frequency_scale: float = 1.0
    extrapolation: float = 0.0
    attention_factor: float = 1.0
    beta_fast: float = 32.0
    beta_slow: float = 1.0
    original_context: int = 0
    sections: Sequence[int] = ()

    @property
    def pairs(self) -> int:
        if self.mode not in MODES or self.dimensions < 1 or (self.dimensions % 2 and self.mode != "vision"):
            raise InputError(f"rope cannot turn {self.dimensions} dimensions in the mode `{self.mode}`")
        return self.dimensions if self.mode == "vision" else self.dimensions // 2

    def frequencies(self) -> Array:
        """For each stream of positions, the angle by which one position turns each pair."""
        pair = np.arange(self.pairs)
        streams, stream, exponent = 1, 0 * pair, pair
        if self.mode not in ("normal", "neox"):
            sections = np.array([*self.sections, 0, 0, 0, 0][:_STREAMS])
            if sections.min() < 0 or not sections.any():
                raise InputError(f"rope in the mode `{self.mode}` needs sections")
            streams, sector, ends = _STREAMS, pair % sections.sum(), sections.cumsum()
            stream = np.searchsorted(ends, sector, "right")
            if self.mode == "imrope":
                stream = np.where(sector < 3 * sections[sector % 3], sector % 3, 3)
            elif self.mode == "vision":
                exponent = sector - (ends - sections)[stream]
        kept = self.extrapolation * self._unscaled_share(pair) if self.extrapolation else 0.0
        angles = self.base ** (-2.0 * exponent / self.dimensions) * (self.frequency_scale * (1 - kept) + kept)
        return np.where(stream == np.arange(streams)[:, None], angles, 0).astype(np.float32)

    def _unscaled_share(self, pair: Array) -> Array:
        def turning(times: float) -> float:
            """The pair that turns so often within the original context."""
            return self.dimensions * log(max(self.original_context, 1e-30) / (times * 2 * pi)) / (2 * log(self.base))

        low, high = max(floor(turning(self.beta_fast)), 0), min(ceil(turning(self.beta_slow)), self.dimensions - 1)
        return np.asarray(1 - np.clip((pair - low) / max(high - low, 0.001), 0, 1))

    @property
    def magnitude(self) -> float:
        return self.attention_factor * (1 - 0.1 * log(self.frequency_scale) if self.extrapolation else 1)


def rope_tables(
    device: Device, positions: Tensor, rotation: Rotation, factors: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The cosines and sines for `rope`, in one launch. positions[tokens], or [4 * tokens] in the modes with sections.

    Each is [tokens, pairs]. In the mode "normal" each entry stands twice, and the first of two sines is negated.
    """
    frequencies = rotation.frequencies()
    streams, pairs = frequencies.shape
    tokens, copies = positions.size // streams, 2 if rotation.mode == "normal" else 1
    positions = positions.reshape([streams, tokens, 1])
    if factors:
        factors = factors.window([pairs, copies], [factors.strides[-1], 0])
        if copies > 1:
            doubled = device.empty(F32, factors.shape)
            map_tiles(device, "repeat", moving(doubled, factors))
            factors = doubled
        factors = factors.window([pairs * copies], [1 if copies > 1 else factors.strides[0]])
    table = device.upload(frequencies.repeat(copies, axis=1), "frequencies")
    signs = device.upload(np.tile(np.array([-1, 1][-copies:], np.float32), pairs), "signs")
    used = [stream for stream in range(streams) if frequencies[stream].any()] or [0]
    terms = [x.select(0, stream) for stream in used for x in (positions, table)]
    cos, sin = (device.empty(F32, (tokens, pairs * copies), name) for name in ("cos", "sin"))
    formula = Formula(formulas.turns, [cos, sin], [factors, signs, *terms], (rotation.magnitude,), temporaries=4)
    map_tiles(device, "rope_tables", formula)
    return cos, sin


def rope(device: Device, out: Tensor, x: Tensor, cos: Tensor, sin: Tensor, rotation: Rotation) -> None:
    """x[batch, tokens, heads, head size]. What lies past the rotated dimensions is copied."""
    pairs, size = rotation.pairs, x.shape[-1]
    if 2 * pairs > size:
        raise InputError(f"rope cannot turn {2 * pairs} dimensions of a head of {size}")
    tables = [table.unflatten(-1, (1, table.shape[-1])) for table in (cos, sin)]
    if rotation.mode == "normal":
        turned = out.narrow(-1, 0, 2 * pairs), x.narrow(-1, 0, 2 * pairs)
        formula = Formula(formulas.rotate_pairs, turned[:1], [turned[1], *tables], temporaries=4, leader=None)
    else:
        outputs, inputs = ([each.narrow(-1, start, pairs) for start in (0, pairs)] for each in (out, x))
        formula = Formula(formulas.rotate_halves, outputs, [*inputs, *tables], temporaries=3)
    rest = [each.narrow(-1, 2 * pairs, size - 2 * pairs) for each in (out, x)]
    map_tiles(device, "rope", formula, *([] if out == x else [moving(*rest)]))
