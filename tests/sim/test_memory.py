"""Views and memory against numpy and plain sets."""

import random

import numpy as np
import pytest

from tiletick.sim.dtypes import BF16, F32, I1, I4, I16, U8
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import Allocation, View, layout
from tiletick.sim.memory.contents import UNWRITTEN, Memory, Use

BUFFER = Allocation("b", "UB", "UB", 0, 4096, Site("test"))


def random_view(rng, dtype):
    """No two elements share an address."""
    shape = tuple(rng.randrange(1, 5) for _ in range(rng.randrange(4)))
    strides, step = [0] * len(shape), rng.choice([1, 1, 2])
    for axis in rng.sample(range(len(shape)), len(shape)):
        strides[axis] = step * rng.choice([1, 1, -1])
        step *= shape[axis] + rng.choice([0, 0, 3])
    return View(BUFFER, 2048, rng.randrange(16), layout(dtype, shape, tuple(strides)))


def bits_of(view):
    starts = view.base * 8 + (view.offset + view.layout.element_offsets().ravel()) * view.dtype.bits
    return {start + bit for start in starts.tolist() for bit in range(view.dtype.bits)}


@pytest.mark.parametrize("dtype", [I1, I4, U8, I16, BF16, F32], ids=repr)
def test_a_write_defines_its_own_bits_and_no_others(dtype):
    rng = random.Random(1)
    every_bit = View(BUFFER, 0, 0, layout(I1, (8 * 8192,)))
    for _ in range(40):
        view, memory = random_view(rng, dtype), Memory(8192, defined=False)
        values = np.array([rng.randrange(2 if dtype is I1 else 8) for _ in range(view.layout.size)]).reshape(view.shape)
        memory.write(view, values.astype(dtype.numpy))
        assert np.array_equal(memory.read(view).astype(int), values)
        assert memory.origins(view) is None
        assert set(np.flatnonzero(memory.origins(every_bit) == 0).tolist()) == bits_of(view)
        start, pattern = view.footprint()
        covered = {start + offset + byte for offset in pattern.offsets().tolist() for byte in range(pattern.run)}
        exact = {bit // 8 for bit in bits_of(view)}
        assert covered == exact if dtype.bits >= 8 else covered >= exact


@pytest.mark.parametrize("on_chip", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_memories_that_learn_together_know_their_own_defined_bits(seed, on_chip):
    rng = random.Random(seed)
    views = [random_view(rng, rng.choice([I1, U8, I16, F32])) for _ in range(6)]
    views += [View(BUFFER, 2048, 8 * n, layout(dtype, (16,))) for n in range(2) for dtype in (I1, F32)]
    views = [view for view in views if view.layout.size]
    bits = {view: bits_of(view) for view in views}
    uses = {(a, b): Use([a, b], writes=True) for a in views[-4:] for b in views[-4:]}
    memories = {Memory(8192, defined=False, on_chip=on_chip): set() for _ in range(3)}
    first, *others = memories
    for memory in others if on_chip else ():
        memory.learn_with(first)
    for _ in range(1500):
        memory, defined = rng.choice(list(memories.items()))
        view, choice = rng.choice(views), rng.random()
        memory.read(view)
        if choice < 0.15 and on_chip:
            memory.forget()
            defined.clear()
        elif choice < 0.2:
            memory.taint(view, 1)
            defined -= bits[view]
        elif choice < 0.45:
            memory.write(view, 0)
            defined |= bits[view]
        elif choice < 0.75:
            (source, target), use = rng.choice(list(uses.items()))
            arrays = memory.claim(use) if on_chip else memory.claim_global(use, 0)
            assert bool(arrays) == (bits[source] <= defined)
            defined |= bits[target] if arrays else set()
        else:
            assert (memory.origins(view) is None) == (bits[view] <= defined)


@pytest.mark.parametrize("length", [1, 5, 8, 13, 16])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_mask_leaves_the_rest_of_its_bytes_alone(rows, length):
    rng, memory = np.random.default_rng(length), Memory(64, defined=False)
    whole, mask = (View(BUFFER, 8, 16, layout(I1, (rows, n), (32, 1))) for n in (32, length))
    expected, values = rng.random((rows, 32)) < 0.5, rng.random((rows, length)) < 0.5
    memory.write(mask, values)
    assert (memory.origins(whole) == 0).tolist() == [[n < length for n in range(32)]] * rows
    memory.write(whole, expected)
    memory.write(mask, values)
    expected[:, :length] = values
    assert np.array_equal(memory.read(whole), expected)
    assert np.array_equal(memory.read(mask), values)


def test_elements_outside_read_as_zero_and_are_not_written():
    memory = Memory(16)
    across = View(BUFFER, 0, -2, layout(F32, (8,)))
    memory.write(across, np.arange(1, 9))
    assert memory.read(across).tolist() == [0, 0, 3, 4, 5, 6, 0, 0]


def test_a_growing_memory_keeps_what_it_held():
    memory = Memory(8, limit=1024, defined=False)
    near, far = (View(BUFFER, address, 0, layout(F32, (2,))) for address in (0, 512))
    memory.write(near, [1, 2])
    memory.taint(near, np.array([0, 5]))
    assert memory.read(far).tolist() == [0, 0]
    assert memory.origins(far).tolist() == [UNWRITTEN] * 2
    assert (memory.read(near).tolist(), memory.origins(near).tolist()) == ([1, 2], [0, 5])
