import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_kind_of_finding_is_in_the_manual():
    sources = [path for folder in ("sim", "hw", "frontends", "traces", "src") for path in (ROOT / folder).rglob("*.py")]
    made = re.compile(r'Finding\(\s*"([\w-]+)",\s*"(\w+)"')
    kinds = {pair for path in sources for pair in made.findall(path.read_text())}
    assert {("race", "error"), ("uninitialised", "error"), ("redundant-sync", "note")} <= kinds
    manual = (ROOT / "docs/findings.md").read_text()
    assert {pair for pair in kinds if "| `{}` | {} |".format(*pair) not in manual} == set()
