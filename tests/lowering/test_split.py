import random

import pytest
from lowering.mixed_programs import SIDE, TARGET, Mixed, launch_of, random_program, verified

from tiletick.sim.dtypes import F16, F32
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arith import OPS
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.program_ops import CoreSet, CoreWait


def cores(launch):
    return {stream.core: stream.copies for stream in launch.kernel.streams}


def matmul(epilogue=lambda b, total: total):
    b = Mixed()
    with b.loop(0, b.n, carried=[b.zeros()]) as loop:
        loop.carried = [loop.carried[0] + b.dot(b.load(b.x, b.at(loop.index)), b.load(b.y, b.at(loop.index)))]
    b.store(b.out, b.at(b.n), epilogue(b, loop.carried[0]))
    return b.finish()


def attention():
    b = Mixed()
    query = b.load(b.x, b.at(b.n))
    with b.loop(0, b.n, carried=[b.full([SIDE], -99.0, F32), b.zeros()]) as loop:
        peak, total = loop.carried
        scores = b.dot(query, b.transpose(b.load(b.y, b.at(loop.index))))
        top = b.binary("max", peak, b.reduce(scores, "max", 1))
        weights = b.lanewise(OPS["exp"], scores - top[:, None]).to(F16)
        faded = total * b.lanewise(OPS["exp"], peak - top)[:, None]
        loop.carried = [top, b.dot(weights, b.load(b.x, b.at(loop.index)), faded)]
    b.store(b.out, b.at(b.n), loop.carried[1])
    return b.finish()


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_lower_to_clean_streams_with_the_interpreters_values(seed):
    program = random_program(random.Random(seed))
    verified(program, 0)
    verified(program, 5)
    verified(program, 2, multibuffer=bool(seed % 2), unit_flag=True, autosync="graph" if seed % 3 else "barrier_all")


@pytest.mark.parametrize("trips", [0, 1, 5])
def test_a_plain_matmul_needs_no_vector_core(trips):
    launch, _ = verified(matmul(), trips)
    assert cores(launch) == {"cube": 1}
    assert len(launch.buffers) == 4


def test_an_epilogue_is_shared_by_both_vector_cores_and_crosses_once():
    program = matmul(lambda b, total: total * total)
    launch, _ = verified(program, 4)
    assert cores(launch) == {"cube": 1, "vector": 2}
    assert len(launch.buffers) == 5
    assert cores(verified(program, 4, enable_auto_bind_sub_block=False)[0])["vector"] == 1


def test_an_output_that_is_also_read_is_left_to_one_vector_core():
    launch, _ = verified(matmul(lambda b, total: total + b.transpose(b.load(b.out, b.at(b.n)))), 2)
    assert cores(launch)["vector"] == 1


@pytest.mark.parametrize("trips", [0, 1, 4, 5, 9])
def test_a_pipelined_loop_is_right_for_any_count(trips):
    verified(attention(), trips)


def test_pipelining_hides_the_round_trip_between_cores():
    deep, serial = (verified(attention(), 16, set_workspace_multibuffer=depth)[1].cycles for depth in (4, 1))
    assert deep < 0.7 * serial


def test_unit_flags_replace_the_flags_round_l0c():
    def pairs(timeline):
        flags = (timeline.form(row).flag for row in range(len(timeline)))
        return {(flag.source, flag.target) for flag in flags if flag and flag.family == "flag"}

    plain, with_unit_flags = (pairs(verified(matmul(), 3, unit_flag=on)[1]) for on in (False, True))
    assert plain - with_unit_flags == {("M", "FIX")}


def test_more_channels_than_flag_ids():
    b = Mixed()
    with b.loop(0, b.n, carried=[b.zeros()]) as loop:
        (total,) = loop.carried
        for step in range(9):
            total = b.binary("max", total, b.dot(-b.load(b.x, b.at(loop.index + step)), b.load(b.y, b.at(loop.index))))
        loop.carried = [total]
    b.store(b.out, b.at(b.n), loop.carried[0])
    verified(b.finish(), 3)


@pytest.mark.parametrize("waits", [True, False])
def test_the_authors_own_flags_are_kept_and_judged(waits):
    b = Mixed()
    signal = {"sender": "cube", "receiver": "vector", "id": 0, "sender_pipe": "FIX", "receiver_pipe": "MTE2"}
    b.store(b.more, b.at(b.n), b.dot(b.load(b.x, b.at(b.n)), b.load(b.y, b.at(b.n))))
    b.emit(CoreSet, **signal)
    if waits:
        b.emit(CoreWait, **signal)
    b.store(b.out, b.at(b.n), b.load(b.more, b.at(b.n)) * 2.0)
    if waits:
        assert len(verified(b.finish(), 1)[0].buffers) == 4
    else:
        with pytest.raises(AssertionError, match=r"block_set|cross-core"):
            verified(b.finish(), 1)


def test_a_kernel_is_lowered_once_for_each_set_of_options():
    program = matmul()
    first, again, other = (
        TARGET.lower(launch_of(program, n, multibuffer=on)[0]) for n, on in ((1, True), (2, True), (1, False))
    )
    assert first.kernel is again.kernel is not other.kernel
    assert TARGET.simulate(first, Settings()).cycles < TARGET.simulate(again, Settings()).cycles


def test_only_a_grid_that_is_not_folded_has_a_limit():
    small, _ = launch_of(matmul(), 1)

    def blocks(**options):
        return TARGET.lower(TileLaunch(small.program, (256, 256, 1), small.arguments, small.buffers, options)).blocks

    assert blocks() == 24
    assert blocks(fold_grid=False, all_blocks_parallel=True) == 65536
    with pytest.raises(InputError, match="256 x 256 x 1 programs is past Ascend's limit of 65535"):
        blocks(fold_grid=False)
