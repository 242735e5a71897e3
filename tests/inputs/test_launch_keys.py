"""A launch file's key is honoured, refused, or plainly a comment."""

import json
from pathlib import Path

import pytest
from inputs.commands import HALVE, run


def with_keys(top, in_buffer):
    launch = json.loads(Path("halve.json").read_text()) | top
    launch["args"]["y"] |= in_buffer
    Path("halve.json").write_text(json.dumps(launch, indent=1))
    return run(f"check {HALVE}")


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        *(
            (key, '"grid"')
            for key in ("Grid", "GRID", "gird", "grid ", "blockDim", "block_dim", "n_programs", "launch_grid")
        ),
        *((key, '"args"') for key in ("Args", "arg", "arguments")),
        *((key, '"constexpr"') for key in ("constexprs", "constants", "BLOCK")),
        *((key, '"options"') for key in ("option", "num_warps")),
        ("target", "--target"),
        ("compiler", "--compiler"),
    ],
)
def test_a_misleading_key(key, advice):
    status, _, err = with_keys({key: 1}, {})
    line = Path("halve.json").read_text().split("\n").index(f' "{key}": 1') + 1
    assert (status, err.startswith(f"halve.json:{line}:"), advice in err) == (2, True, True)


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("path", '"file"'),
        ("input_file", '"file"'),
        ("Role", '"role"'),
        ("rnage", '"range"'),
        ("data", '"file"'),
        ("strides", "row-major"),
    ],
)
def test_a_misleading_key_of_a_buffer(key, advice):
    status, _, err = with_keys({}, {key: "x.npy"})
    assert (status, "argument y" in err, advice in err) == (2, True, True)


def test_comments_and_the_keys_of_other_tools_pass():
    top = "name tags comment description notes _target $schema core_type expect tolerance files hazards variants"
    assert (
        with_keys(dict.fromkeys(top.split(), ""), dict.fromkeys(("comment", "name", "note", "_path"), "")).status == 1
    )
