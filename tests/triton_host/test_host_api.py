"""autotune, heuristics, triton.testing and the driver."""

from triton_host.scripts import faults, passes, write

import tiletick
from tiletick.plugins import Plugins

CONFIGS = "configs = [triton.Config({'BLOCK': size}) for size in (16, 1024, 1 << 17)]\n"
GRID = "x, y, out = np.ones((3, 4096), 'f4'); grid = lambda meta: (triton.cdiv(meta['n'], meta['BLOCK']),)\n"


def test_autotune_picks_the_fastest_that_fits_and_leaves_memory_alone(tmp_path):
    body = """
tuned = triton.autotune(configs, key=["n"], restore_value=["x"])(add)
tuned[grid](x, y, x, 4096)
assert (x == 2).all()
times = [tuned.configs_timings[config][0] for config in configs]
assert tuned.best_config is configs[1] and times[1] < times[0] < times[2] == float("inf"), times
tuned[grid](x, y, x, 4096)
assert len(tuned.cache) == 1
tuned[grid](x, y, x, 16)
assert len(tuned.cache) == 2 and tuned.best_config is configs[0]
"""
    assert len(passes(tmp_path, CONFIGS + GRID + body).timelines) == 3


def test_when_nothing_fits_the_overflow_is_reported(tmp_path):
    body = "triton.autotune([triton.Config({'BLOCK': 1 << k}) for k in (17, 18)], ['n'])(add)[(1,)](x, y, out, 100)"
    assert {finding.kind for finding in faults(tiletick.simulate(write(tmp_path, body)))} == {"capacity"}


def test_resets_hooks_pruning_and_heuristics(tmp_path):
    body = """
seen = []
configs[0].pre_hook = lambda named: seen.append(named["BLOCK"])
pruning = {"early_config_prune": lambda configs, named, **rest: configs[:1]}
inner = triton.heuristics({"n": lambda named: named["BLOCK"] * 2})(add)
tuned = triton.autotune(configs, [], pruning, reset_to_zero=["out"], restore_value=["x"])(inner)
tuned[grid](x, y, out)
assert seen == [16, 16] and out.sum() == 64 and out[31] == 2

model = {"perf_model": lambda BLOCK, **rest: abs(BLOCK - 16), "top_k": 1}
tuned = triton.autotune(configs, ["n"], prune_configs_by=model)(add)
tuned[grid](x, y, out, 512)
assert list(tuned.configs_timings) == configs[:1]
"""
    passes(tmp_path, CONFIGS + GRID + body)


def test_do_bench_gives_the_simulated_time_of_one_call(tmp_path, capsys):
    body = """
        run = lambda: add[(2,)](x, y, out, 100, 64)
        middle, low, high = triton.testing.do_bench(run, quantiles=[0.5, 0.2, 0.8])
        assert middle == low == high
        triton.testing.assert_close(out, x + y)
        print(middle)
        assert np.isnan(triton.testing.do_bench(lambda: x + y))
    """
    result = passes(tmp_path, body)
    assert len(result.timelines) == 1
    assert float(capsys.readouterr().out) == result.time_us / 1000
    assert any("NaN" in text for text in result.unchecked)


def test_perf_report(tmp_path):
    body = """
        import os
        from triton.backends.ascend.testing import do_bench_npu

        @triton.testing.perf_report(triton.testing.Benchmark(["n"], [10, 100], "size", [16, 64], ["a", "b"], "add", {}))
        def measure(n, size):
            return do_bench_npu(lambda: add[(triton.cdiv(n, size),)](x, y, out, n, size)) * 1000

        measure.run(show_plots=True, print_data=True, save_path=os.path.dirname(__file__))
    """
    times = [f"{timeline.time_us:.6f}" for timeline in passes(tmp_path, body).timelines]
    assert (tmp_path / "add.csv").read_text().split() == [
        "n,a,b",
        "10,{},{}".format(*times),
        "100,{2},{3}".format(*times),
    ]


def test_the_device_is_the_target_and_warmup_launches_nothing(tmp_path):
    body = """
        from triton.runtime import driver
        known = driver.active.utils.get_device_properties(driver.active.get_current_device())
        assert (known["num_aicore"], known["num_vectorcore"], known["max_shared_mem"]) == (20, 40, 192 << 10)
        assert driver.active.get_current_target()[:2] == ("npu", "Ascend910B3")
        assert [triton.next_power_of_2(n) for n in (1, 2, 3, 1025)] == [1, 2, 4, 2048]
        kernel = add.warmup(np.float32, y, out, 100, BLOCK=64, num_warps=8, grid=(1,))
        kernel._init_handles()
        assert not out.any() and kernel.n_regs > 0 and kernel.metadata.shared > 0 and kernel.metadata.num_warps == 8
        kernel[(2, 1, 1)](x, y, out, 100)
        assert (out == x + y).all()
    """
    assert len(passes(tmp_path, body, target="Ascend910B3").timelines) == 1


def test_autotune_without_configs_finds_the_tiles(tmp_path):
    body = """
        from triton.runtime.libentry import libentry

        @triton.autotune(configs=[], key=["n"], restore_value=["x"])
        @libentry()
        @triton.jit
        def double(x, n, SHARE: tl.constexpr, TILE: tl.constexpr):
            tiles = SHARE // TILE
            for tile in range(tiles):
                i = tl.program_id(0) * SHARE + tile * TILE + tl.arange(0, TILE)
                tl.store(x + i, tl.load(x + i, mask=i < n) * 2, mask=i < n)

        x = np.ones(300_000, "f4")
        double[lambda meta: (triton.cdiv(len(x), meta["SHARE"]),)](x, len(x))
        best = double.best_config.kwargs
        assert (x == 2).all() and best["SHARE"] == 8192 >= best["TILE"] >= 1024, best
    """
    passes(tmp_path, body)


def test_a_size_that_must_cover_an_axis_is_not_guessed(tmp_path):
    result = tiletick.simulate(write(tmp_path, "triton.autotune([], ['n'])(add)[(1,)](x, y, out, 100)"))
    assert ["BLOCK" in finding.message for finding in faults(result)] == [True]


def test_a_project_may_derive_its_own_tuner(tmp_path):
    body = """
class Slowest(triton.runtime.Autotuner):
    def run(self, *args, **kwargs):
        self.nargs = dict(zip(self.arg_names, args))
        chosen = max(self.prune_configs(kwargs), key=lambda config: self._bench(*args, config=config, **kwargs))
        assert not out.any()
        return self.fn.run(*args, **kwargs, **chosen.all_kwargs())

out[:] = 0
Slowest(add, add.arg_names, configs[:2], ["n"], None, None)[grid](x, y, out, 4096)
assert (out == 2).all() and isinstance(add, triton.runtime.jit.JITFunction)
"""
    (timeline,) = passes(tmp_path, CONFIGS + GRID + body).timelines
    assert timeline.cycles == passes(tmp_path, CONFIGS + GRID + "add[grid](x, y, out, 4096, 16)").cycles


def test_configs_that_lower_alike_are_timed_once(tmp_path, monkeypatch):
    target = type(Plugins().target("Ascend910B1"))
    simulate, launches = target.simulate, []
    monkeypatch.setattr(target, "simulate", lambda *given: launches.append(given) or simulate(*given))
    body = """
        configs = [triton.Config({"BLOCK": size}, num_warps=warps) for size in (128, 1 << 17) for warps in (1, 2, 4)]
        triton.autotune(configs, ["n"])(add)[(1,)](x, y, out, 100)
    """
    passes(tmp_path, body)
    assert len(launches) == 2  # one trial and the launch; what overflows is not simulated at all


def test_a_kernel_made_from_a_template(tmp_path):
    body = """
        add[(2,)](x, y, out, 100, 64)
        add.src = add.src.replace(") + tl.load", ") - tl.load")
        add[(2,)](x, y, out, 100, 64)
        assert (out == x - y).all()
    """
    passes(tmp_path, body)


def test_a_gpu_kernel_reports_its_own_registers(tmp_path):
    body = """
        small, large = (add[(1,)](x, y, out, 100, size) for size in (256, 8192))
        assert small.n_regs < large.n_regs and small.n_spills == 0 and small.metadata.shared == 1
    """
    passes(tmp_path, body, target="ivcore11")
