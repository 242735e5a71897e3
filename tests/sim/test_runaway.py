import pytest

import tiletick

CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 300, 20000, 1000000))
BARRIER = "hivm.hir.pipe_barrier[<PIPE_V>]\n"


def loop(trips, body):
    return f"scf.for %i{trips}_{len(body)} = %c0 to %c{trips} step %c1 {{\n{body}}}\n"


def simulate(body, grid=1, **options):
    steps = []
    text = f"func.func @f() {{\n{CONSTANTS}{body}return\n}}"
    try:
        tiletick.simulate(
            text=text, launch={"grid": [grid]}, exact=True, progress=lambda *done: steps.append(done[2]), **options
        )
    except tiletick.InputError as error:
        return str(error), steps[-1]
    return None, steps[-1]


@pytest.mark.parametrize(
    ("body", "grid"),
    [
        (loop(1000000, loop(1000000, "")), 1),
        (loop(1000000, loop(300, "")), 1),
        (loop(1000000, BARRIER * 2), 4800),
        (loop(300, ""), 1000000),
        ("cf.br ^again\n^again:\ncf.br ^again\n^never:\n", 1),
    ],
)
def test_a_run_that_would_pass_the_limit_is_refused_early(body, grid):
    message, steps = simulate(body, grid)
    assert "--max-instructions" in message
    assert steps < 300_000


def test_a_run_under_the_limit_is_left_alone():
    body = loop(20000, "") + loop(300, loop(300, ""))
    assert simulate(body, max_instructions=250_000)[0] is None
    assert "--max-instructions" in simulate(body, max_instructions=210_000)[0]
