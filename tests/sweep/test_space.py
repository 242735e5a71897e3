"""Reading what is to be varied, and refusing what cannot be."""

import random

import ml_dtypes
import numpy as np
import pytest

from tiletick import InputError
from tiletick.tools.sweep.axes import factor_of, read_axis
from tiletick.tools.sweep.expressions import Expression
from tiletick.tools.sweep.work import shortfall, work_of

ADD = ("add.py", "--launch", "add.json")


def test_values():
    assert read_axis("a=1..3, 8..40:x2, 0..64:32").values == [1, 2, 3, 8, 16, 32, 0, 64]
    assert read_axis("a=True,null,1.5,tl.float16,nan").values == [True, None, 1.5, "tl.float16", "nan"]
    assert list(map(factor_of, ["x2", "0.5x", "25%", "*3", 2, "4x2"])) == [2, 0.5, 0.25, 3, None, None]


def test_expressions_agree_with_python():
    chance = random.Random(1)

    def written(depth):
        if not depth:
            return chance.choice(["a", "b", str(chance.randint(1, 99))])
        form = chance.choice(["({}+{})", "({}-{})", "{}*{}", "({})//max(1,{})", "({})%max(1,{})", "min({},{})"])
        return form.format(written(depth - 1), written(depth - 1))

    for text in (written(3) for _ in range(200)):
        assert Expression(text).values({"a": 7, "b": 100}) == [eval(text, {"a": 7, "b": 100})]
    names = {"x.shape[0]": 100, "B": 32}
    assert Expression("(triton.cdiv(x.shape[0], B), next_power_of_2(33), 64/B)").values(names) == [4, 64, 2]


@pytest.mark.parametrize(
    "text",
    [
        "open('made', 'w')",
        "n.__class__",
        "9**9**9",
        "[n for n in n]",
        "n/3",
        "n//0",
        "cdiv(n)",
        "(" * 300,
        "n*" * 99 + "n",
    ],
)
def test_other_expressions_are_refused(text, here):
    with pytest.raises(InputError):
        Expression(text).values({"n": 8})
    assert not (here / "made").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (ADD, "nothing is varied"),
        ((*ADD, "--vary", "BLOK=1"), "did you mean `BLOCK`"),
        ((*ADD, "--vary", "multibufer=true"), "did you mean `multibuffer`"),
        ((*ADD, "--vary", "x=1"), "no `x` to vary"),
        ((*ADD, "--vary", "BLOCK"), "is not like"),
        ((*ADD, "--vary", "BLOCK=0..8:x2"), "does not rise"),
        ((*ADD, "--vary", "n=1..999999999999"), "more than 10,000"),
        ((*ADD, "--vary", "n=1", "--vary", "n=2"), "more than once"),
        ((*ADD, "--vary", "UB=lots"), "factors such as x2"),
        ((*ADD, "--vary", "grid=0"), "sizes such as"),
        ((*ADD, "--vary", "target=nowhere"), "neither a target nor a file"),
        ((*ADD, "--vary", "flag.block-dim=8"), "needs --compiler vendor"),
        ((*ADD, "--grid", "cdiv(m, BLOCK)"), "unknown name `m`"),
        ((*ADD, "--grid", "1,1,1,1"), "4 values"),
        ((*ADD, "--vary", "n=1", "-o", "add.py"), "cannot be written"),
        (("add.py", "--vary", "BLOCK=8"), "--launch"),
        (("axpy.mlir", "--scale-block"), "needs a Triton kernel"),
        (("-", "--vary", "UB=x2"), "needs a file"),
    ],
)
def test_bad_usage(sweep, words, cause):
    assert cause in sweep(*words, status=2)["error"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int32])
def test_outputs_may_differ_by_rounding_alone(dtype):
    chance = np.random.default_rng(0)
    exact = chance.standard_normal(20_000) * 100
    base = work_of([], {"y": exact.astype(dtype)})

    def status(values):
        return (shortfall(work_of([], {"y": values.astype(dtype)}), base, same_values=True) or ["ok"])[0]

    noise = 0 if dtype is np.int32 else float(ml_dtypes.finfo(dtype).eps) / 2
    assert status(exact * (1 + noise * chance.uniform(-1, 1, len(exact)))) == "ok"
    assert status(exact[::-1]) == status(exact * 1.1) == status(np.r_[exact[:-64], np.zeros(64)]) == "differs"
