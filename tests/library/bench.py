"""Runs library ops on a target, from arrays that lie in memory in awkward ways."""

import numpy as np

from tiletick.driver.simulation import Simulation
from tiletick.frontends import library
from tiletick.plugins import Plugins
from tiletick.sim.dtypes import dtype_named
from tiletick.sim.engine.settings import Settings

PLUGINS = Plugins()
TOLERANCE = {4: 1e-9, 2: 2e-5, 1: 0, 8: 1e-9}


class Bench:
    def __init__(self, target="Ascend910B1", seed=0, *, values=True, exact=True, figures=None):
        self.random = np.random.default_rng(seed)
        self.run = Simulation(PLUGINS.target(target, figures), Settings(values=values, exact=exact))
        self.device = library.Device(self.run, values=values)

    def shape(self, rank, most=5, last=70):
        return (*self.random.integers(1, most + 1, rank - 1).tolist(), int(self.random.integers(1, last + 1)))

    def view(self, array):
        """The array as a view of a larger one: padded, and at times with its axes in another order."""
        random, rank = self.random, array.ndim
        style = random.integers(4)
        order = random.permutation(rank) if style == 3 else [*random.permutation(rank - 1), rank - 1]
        margins = random.integers(0, 4, (rank, 2)) if style else np.zeros((rank, 2), int)
        view = self.device.upload(np.pad(array.transpose(order), margins, constant_values=77))
        for axis, (before, _) in enumerate(margins.tolist()):
            view = view.narrow(axis, before, array.shape[order[axis]])
        return view.permute(np.argsort(order).tolist())

    def input(self, shape, dtype="f32", scale=1.0):
        """A tensor, and its values as float64."""
        array = (self.random.standard_normal(shape) * scale).astype(dtype_named(dtype).numpy)
        return self.view(array), array.astype(np.float64)

    def output(self, shape, dtype="f32"):
        return self.view(np.full(shape, 77, dtype_named(dtype).numpy))

    def expect(self, out, wanted, tolerance=None):
        """The values agree, nothing beside them was written, and the checker has no complaint."""
        got = out.numpy().astype(np.float64)
        assert got.shape == np.shape(wanted)
        error = ((got - wanted) ** 2).sum() / max(np.square(wanted).sum(), 1e-30)
        assert error <= (TOLERANCE[out.dtype.bits // 8] if tolerance is None else tolerance), error
        whole = out.buffer.memory.data.view(out.dtype.numpy)
        assert (whole != 77).sum() == (got != 77).sum()
        self.expect_clean()

    def expect_clean(self):
        findings = self.run.judged(notes=False).findings
        faults = [f"{f.kind}: {f.message}" for f in findings if f.severity != "note"]
        assert not faults, faults
        self.run.timelines.clear()


def quantised(bench, kind, shape):
    """Random weights as ggml's own package packs them, and what it unpacks them to."""
    import gguf

    code = gguf.GGMLQuantizationType[kind]
    blocks, dtype = gguf.quantize(bench.random.standard_normal(shape, np.float32), code), getattr(library, kind)
    tensor = library.Tensor.dense(bench.device.upload(dtype.split(blocks)).buffer, dtype, shape)
    return tensor, gguf.dequantize(blocks, code).astype(np.float64)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def slopes(heads, max_bias):
    """From the ALiBi paper."""
    power = 2 ** int(np.log2(heads))
    first, second = (2 ** (-max_bias / count * np.arange(1, count + 1)) for count in (power, 2 * power))
    return np.concatenate([first, second[::2]])[:heads, None, None]
