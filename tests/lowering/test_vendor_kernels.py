"""The Triton kernels that test the vendor's compiler must give numpy's values through our lowering too."""

from pathlib import Path

import pytest

import tiletick

SCRIPT = """
import runpy
from vendor import cases

saved, cases.CASES = cases.CASES, {{}}
try:
    runpy.run_path({path!r})
    cases.CASES.pop("random_integers", None)  # it expects the vendor's signed `umulhi`, which is not Triton's
    for name in [name for name in cases.CASES if name.endswith(("add-int8", "min-int16"))]:
        del cases.CASES[name]  # Triton-Ascend 3.6 refuses such narrow atomics
    for name, case in cases.CASES.items():
        arrays = {{key: x.copy() if hasattr(x, "copy") else x for key, x in case.arguments.items()}}
        case.kernel[case.grid](**arrays, **case.constants)
        for key, expected in case.expected.items():
            try:
                cases.assert_close(arrays[key], expected, case.tolerance)
            except AssertionError as error:
                raise AssertionError(f"{{name}}: {{error}}") from None
finally:
    cases.CASES = saved
"""


@pytest.mark.parametrize("module", ["arithmetic_kernels", "movement_kernels", "cube_kernels"])
def test_kernels_of(module, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import triton\n" + SCRIPT.format(path=str(Path(__file__).parents[1] / "vendor" / f"{module}.py"))
    )
    result = tiletick.simulate(script, exact=True, notes=False)
    assert [finding.message for finding in result.findings if finding.severity != "note"] == []
    assert len(result.timelines) > 20
