"""The configs that lose a tuning are checked too."""

import pytest
from triton_host.scripts import faults, passes, write

import tiletick

KERNEL = """
@triton.jit
def scale(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) * 2)

configs = [triton.Config({"BLOCK": size}) for size in (256, 16384, 1 << 17)]
grid = lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)
x, out = np.ones(768, "f4"), np.zeros(768, "f4")
"""
TUNED = KERNEL + "tuned = triton.autotune(configs, ['n'])(scale)\n"
OWN_TUNER = """
class Tuner(triton.KernelInterface):
    def run(self, *args, grid, warmup):
        time = lambda config: triton.testing.do_bench(lambda: scale[grid](*args, **config.kwargs))
        scale[grid](*args, **min(configs, key=time).kwargs)
tuned = Tuner()
"""


def assert_blames_the_loser(result):
    assert {(finding.kind, finding.severity) for finding in faults(result)} == {("bounds", "error")}
    for finding in faults(result):
        assert "BLOCK: 16384" in finding.message
        assert len(finding.details["configs"]) == 1


@pytest.mark.parametrize("tuner", [TUNED, KERNEL + OWN_TUNER])
@pytest.mark.parametrize("command", [tiletick.simulate, tiletick.check])
def test_a_losers_fault_names_its_config(tmp_path, command, tuner):
    result = command(write(tmp_path, tuner + "tuned[grid](x, out, 768)"))
    assert_blames_the_loser(result)
    assert result.time_us == passes(tmp_path, KERNEL + "scale[grid](x, out, 768, 256)").time_us


@pytest.mark.vendor
def test_with_the_vendors_compiler(tmp_path):
    body = TUNED.replace("16384", "16384, 1 << 18") + "tuned[grid](x, out, 768)"
    assert_blames_the_loser(tiletick.simulate(write(tmp_path, body), compiler="2.1.0"))


def test_alone_and_from_a_saved_timeline(tmp_path):
    buffer = {"dtype": "float32", "shape": [768]}
    launch = {"kernel": "tuned", "grid": [3], "args": {"x": buffer, "out": buffer, "n": 768}}
    result = tiletick.simulate(write(tmp_path, TUNED), launch=launch)
    assert_blames_the_loser(result)
    result.save(tmp_path / "saved")
    (saved,) = (tmp_path / "saved").glob("*.npz")
    assert_blames_the_loser(tiletick.check(saved))


def test_trials_that_no_launch_follows(tmp_path):
    body = TUNED + "tuned._bench(x, out, 768, config=configs[1], grid=grid)"
    assert_blames_the_loser(tiletick.simulate(write(tmp_path, body)))


def test_a_pruned_config_does_not_run(tmp_path):
    pruning = "{'early_config_prune': lambda configs, named, **rest: configs[::2]}"
    passes(tmp_path, KERNEL + f"triton.autotune(configs, ['n'], {pruning})(scale)[grid](x, out, 768)")


def test_a_losers_race(tmp_path):
    body = """
        @triton.autotune([triton.Config({"SPLIT": split}) for split in (1, 64)], [])
        @triton.jit
        def total(x, out, SPLIT: tl.constexpr):
            part = tl.load(x + tl.program_id(0) * (64 // SPLIT) + tl.arange(0, 64 // SPLIT))
            tl.store(out, tl.sum(part))

        total[lambda meta: (meta["SPLIT"],)](x, out)
        assert out[0] == x[:64].sum()
    """
    (finding,) = faults(tiletick.simulate(write(tmp_path, body)))
    assert (finding.kind, finding.severity) == ("race", "error")
    assert "SPLIT: 64" in finding.message


@pytest.mark.parametrize(
    ("update", "options", "warns"),
    [
        ("tl.atomic_add(out + at, 1.0)", "", True),
        ("tl.atomic_add(out + at, 1.0)", "reset_to_zero=['out']", False),
        ("tl.store(out + at, tl.load(out + at) + 1)", "", True),
        ("tl.store(out + at, tl.maximum(tl.load(out + at), 1))", "", False),
    ],
)
def test_an_update_that_a_devices_trials_would_repeat(tmp_path, update, options, warns):
    body = f"""
        @triton.autotune([triton.Config({{"BLOCK": size}}) for size in (32, 64)], [], {options})
        @triton.jit
        def raise_to_one(out, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            {update}

        raise_to_one[lambda meta: (64 // meta["BLOCK"],)](out)
        assert out.sum() == 64
    """
    found = [(finding.kind, finding.severity) for finding in faults(tiletick.simulate(write(tmp_path, body)))]
    assert found == [("autotune", "warning")] * warns
