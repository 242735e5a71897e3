"""Each point fires on a slow kernel, at the right line, and not on the improved one."""

import re
from functools import cache
from pathlib import Path

import pytest

import tiletick

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples" / "advice"
GPU = HERE / "kernels" / "gpu.py"
SCRIPTS = {
    name: path
    for path in sorted(HERE.glob("kernels/*.py"))
    for name in re.findall(r'"((?:slow|improved)_\d+\w*)"', path.read_text())
}


@cache
def advised(path, *arguments, target=None):
    result = tiletick.advise(path, script_arguments=arguments, target=target, notes=False)
    assert result.ok, result.findings  # each script compares its output with numpy's
    assert [text for text in result.unchecked if "advice" in text] == []
    return result


def marked(path, pattern):
    return {number for number, line in enumerate(path.read_text().split("\n"), 1) if re.search(pattern, line)}


def assert_gain(advice, slow, improved):
    ratio = slow.time_us / improved.time_us
    if advice.bound:
        assert advice.speedup >= ratio
    else:
        assert advice.speedup == pytest.approx(ratio, rel=0.25)


@pytest.mark.parametrize("point", range(1, 14))
def test_example(point):
    improved_path, slow_path = sorted(EXAMPLES.glob(f"{point:02}_*.py"))
    slow, improved = advised(slow_path), advised(improved_path)
    [advice] = [each for each in slow.advice if each.point == point]
    assert set() < marked(slow_path, "# slow$") <= set(advice.lines)
    assert point not in [each.point for each in improved.advice]
    assert_gain(advice, slow, improved)
    [check], [same_check] = (re.findall(r"np\.testing.*", path.read_text()) for path in (slow_path, improved_path))
    assert check == same_check


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.long
def test_kernel_written_another_way(name):
    kind, point, _ = name.split("_", 2)
    result = advised(SCRIPTS[name], name)
    found = [each for each in result.advice if each.point == int(point)]
    if kind == "improved":
        assert found == []
        return
    assert set() < marked(SCRIPTS[name], rf"# here:.* {name}\b") <= set(found[0].lines)
    if (twin := name.replace("slow", "improved")) in SCRIPTS:
        assert_gain(found[0], result, advised(SCRIPTS[twin], twin))


@pytest.mark.parametrize(
    ("fault", "topic"),
    [("coalescing",) * 2, ("banks", "bank conflicts"), ("atomics", "atomic contention"), ("occupancy",) * 2],
)
def test_gpu(fault, topic):
    slow, improved = (advised(GPU, fault, kind, target="ivcore11") for kind in ("slow", "improved"))
    [advice] = [each for each in slow.advice if each.topic == topic]
    assert advice.point is None
    assert set() < marked(GPU, f"# here: {fault}") <= set(advice.lines)
    assert topic not in [each.topic for each in improved.advice]
    assert_gain(advice, slow, improved)


def test_hot_link():
    trace = EXAMPLES.parent / "noc_trace" / "made_up_reads.json"
    result = advised(trace)
    [advice] = result.advice
    assert (advice.point, advice.topic, advice.bound) == (None, "hot links", True)
    assert 1 < result.time_us / tiletick.simulate(trace, figures={"noc.flit": 64}).time_us <= advice.speedup


@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_well_written_kernels_get_no_advice(name):
    assert advised(EXAMPLES.parent / "triton" / f"{name}.py").advice == []


@pytest.mark.shared
@pytest.mark.parametrize("name", ["axpy_loop", "column_sum", "layernorm", "swiglu", "branch_in_loop"])
def test_the_bound_on_multi_buffering_holds_for_the_vendors_code(shared, name):
    folder = shared / "hivm" / "corpus" / name
    off, on = (tiletick.advise(folder / f"mb_{x}.mlir", launch=folder / "launch.json") for x in ("off", "on"))
    [advice] = [each for each in off.advice if "two slots" in each.change]
    assert_gain(advice, off, on)
    assert not any("two slots" in each.change for each in on.advice)


@pytest.mark.vendor
@pytest.mark.parametrize("point", [5, 6])
def test_the_vendors_code(point):
    improved, slow = (tiletick.advise(path, compiler="vendor") for path in sorted(EXAMPLES.glob(f"{point:02}_*.py")))
    [advice] = [each for each in slow.advice if each.point == point]
    assert point not in [each.point for each in improved.advice]
    if advice.bound:
        assert_gain(advice, slow, improved)
    else:  # it was tried on our lowering, whose improved kernel is not the compiler's
        assert advice.speedup == pytest.approx(slow.time_us / improved.time_us, rel=0.4)


@pytest.mark.vendor
def test_a_change_that_was_tried_on_our_lowering_holds_for_the_vendors():
    improved, slow = (tiletick.advise(path, compiler="2.1.0") for path in sorted(EXAMPLES.glob("13_*.py")))
    [advice] = [each for each in slow.advice if each.point == 13]
    assert "own lowering" in advice.change
    assert advice.speedup == pytest.approx(slow.time_us / improved.time_us, rel=0.3)
