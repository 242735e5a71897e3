"""The census, the replay of L2 and the choice of a sample, against whole simulations and brute force."""

import numpy as np
import pytest
from sampled_kernels import KINDS, draw, simulate

from tiletick.hw.ascend.a2.costs.l2_replay import ReplayedL2
from tiletick.hw.ascend.target import Ascend
from tiletick.sim.ir.control import program_loop
from tiletick.sim.sampling.balance import balanced_runs
from tiletick.sim.sampling.extrapolation import non_negative_fit
from tiletick.sim.sampling.plan import RARE, Sampling, choose_sample
from tiletick.sim.sampling.work import Work, work_of_iterations


@pytest.mark.parametrize("seed", range(len(KINDS)), ids=KINDS)
def test_the_census_and_the_replay_count_the_bytes_that_a_whole_run_moves(monkeypatch, seed):
    case, launches, whole = draw("folded", seed), [], Ascend.simulate
    case.launch["grid"] = [203]
    case.figures.update({"l2.capacity": 1 << 18, "l2.warm": seed % 2})
    monkeypatch.setattr(Ascend, "simulate", lambda self, one, how: launches.append(one) or whole(self, one, how))
    l2, hbm = simulate(case, exact=True).timelines[0].links
    launch = launches[0]
    work = work_of_iterations(launch, [program_loop(launch.kernel.streams[0].body.entry)])
    assert (work.complete, work.present.sum()) == (True, 203)
    assert work.total(work.moved).sum() == l2.carried
    replayed = ReplayedL2(1 << 18, warm=bool(seed % 2), reads_bypass=False).replay(work, launch.blocks)
    assert replayed.sum() == pytest.approx(hbm.carried, rel=0.05)


def sample_of(ops, width=4, **options):
    work = Work(np.ones(len(ops), bool), {"all": np.full(len(ops), 10.0), "some": ops})
    return choose_sample(work, width, Sampling(), 4000, instructions=40, **options)


@pytest.mark.parametrize("period", [4, 7, 64, 500, 1000, 4000, 16000])
def test_a_sample_has_its_share_of_periodic_work_and_both_ends(period):
    ops = 30.0 * (np.arange(16002) % period < period / 3)
    sample = sample_of(ops)
    by_wave = np.add.reduceat(ops + 10, range(0, len(ops), 4))
    assert sample.weights.sum() == pytest.approx(4001)
    assert (sample.waves[0], sample.waves[-1]) == (0, 4000)
    assert len(sample.waves) < 400
    assert by_wave[sample.waves] @ sample.weights == pytest.approx(by_wave.sum(), rel=0.02)


def test_a_path_that_one_program_takes_is_timed():
    sample = sample_of(1.0 * (np.arange(16000) == 7777))
    assert sample.waves[sample.strata == RARE].tolist() == [7777 // 4]


def test_waves_are_left_out_in_whole_periods():
    assert not ((np.diff(sample_of(np.zeros(16000), head=7, period=7).waves) - 1) % 7).any()


def test_a_small_launch_is_not_sampled():
    assert sample_of(np.zeros(200)) is None


def test_one_pick_in_sixteen_does_not_fall_in_step_with_work_of_that_period():
    work = (np.arange(16000) % 16 < 3) * 1.0
    picks = balanced_runs(work[:, None], np.arange(0, 16001, 16), 1)
    assert np.abs(np.cumsum(work[picks]) - 3 / 16 * np.arange(1, 1001)).max() <= 1


def test_the_fit_finds_costs_and_lets_no_work_save_time():
    features = np.random.default_rng(0).random((200, 3))
    np.testing.assert_allclose(non_negative_fit(features, features @ [5, 2, 1]), [5, 2, 1])
    assert non_negative_fit(features, features @ [5, -2, 1])[1] == 0
