"""`tiletick plugins`: what is installed, and a new frontend from the template."""

import argparse
import json
import os
import re
import shlex
import sys
import warnings
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Any

from tiletick.cli.options import add_json_option
from tiletick.cli.own_commands import OWN_COMMANDS
from tiletick.cli.redirection import output_to_stderr
from tiletick.plugins import Plugins
from tiletick.plugins.registry import Plugin
from tiletick.sim.io.output import whole_folder
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.io.text import printable

EXAMPLES = """examples:
  tiletick plugins               what is loaded, from where, and what failed
  tiletick plugins new mylang    a frontend for .mylang files, in the folder mylang
"""

TEMPLATES = Path(__file__).with_name("template")
_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "gitignore": ".gitignore",
    "plugin.py": "src/$package/__init__.py",
    "parser.py": "src/$package/parser.py",
    "example": "examples/example.$name",
    "launch.json": "examples/launch.json",
    "test_frontend.py": "tests/test_$package.py",
}
_LISTED = {
    "tiletick_frontends": "frontends",
    "tiletick_targets": "targets",
    "tiletick_exporters": "formats",
    "tiletick_commands": "commands",
    "tiletick_options": "options",
}
"""The hooks whose offers are listed by name."""
# A new frontend claims the files that end in its name.
_SUFFIXES = ("csv", "gguf", "gz", "json", "jsonl", "log", "mlir", "npy", "npz", "py", "toml", "tsv", "txt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument(
        "action", choices=["new"], metavar="new", nargs="?", help="write a frontend package to start from"
    )
    parser.add_argument("name", metavar="NAME", nargs="?", help="of the frontend, its files' suffix and its new folder")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """A broken plugin is something to list, so the status is 0."""
    with warnings.catch_warnings(), output_to_stderr(arguments.json):
        warnings.simplefilter("ignore")  # the list says the same
        listed = _survey(Plugins())
    if arguments.action:
        return _new(arguments, listed)
    if arguments.json:
        print(json.dumps({"plugins": listed}, indent=1))
        return 0
    for plugin in listed:
        package = f"{plugin['package']} {plugin['version']}, " if plugin["package"] else ""
        lines = [f"{plugin['name']}: {package}{plugin['file'] or plugin['module']}"]
        lines += [f"  {kind}: {', '.join(plugin[kind])}" for kind in _LISTED.values() if plugin[kind]]
        if others := [hook for hook in plugin["hooks"] if hook not in _LISTED]:
            lines.append(f"  hooks: {', '.join(others)}")
        lines += [f"  FAILED in {failure}" for failure in plugin["failures"]]
        print("\n".join(map(printable, lines)))
    return 0


def _survey(plugins: Plugins) -> list[dict[str, Any]]:
    usable = plugins.usable_targets()
    offers = {
        "frontends": [(name, offer.plugin) for name, offer in plugins.frontends.items()],
        "targets": [(file.stem, plugin) for plugin, file in plugins.targets.values() if file.stem in usable],
        "formats": [(name, offer.plugin) for name, offer in plugins.exporters.items()],
        "commands": [(name, offer.plugin) for name, offer in plugins.commands(OWN_COMMANDS).items()],
        "options": [(name, offer.plugin) for name, offer in plugins.options.items()],
    }

    def facts(plugin: Plugin) -> dict[str, Any]:
        assert plugin.entry is not None
        package = plugin.entry.dist or (distribution("tiletick") if plugin.is_ours else None)
        return {
            "name": plugin.name,
            "package": package and package.name,
            "version": package and package.version,
            "module": plugin.entry.value,
            "file": getattr(sys.modules.get(plugin.entry.value.partition(":")[0].strip()), "__file__", None),
            "loaded": bool(plugin.hooks),
            "hooks": plugin.hooks,
            **{kind: [name for name, owner in pairs if owner is plugin] for kind, pairs in offers.items()},
            "failures": plugin.failures,
        }

    return [facts(plugin) for plugin in plugins.all]


def _new(arguments: argparse.Namespace, listed: list[dict[str, Any]]) -> int:
    if not arguments.name:
        raise InputError("give the new frontend a name, as in `tiletick plugins new mylang`")
    folder = Path(arguments.name)
    if ".." in folder.parts or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", folder.name):
        raise InputError(
            f"{arguments.name!r} cannot name a plugin: begin with a letter, then use letters, digits, - and _"
        )
    name = re.sub("^tiletick[-_]", "", folder.name.lower())
    ours = [word for each in listed if each["package"] == "tiletick" for word in (each["name"], *each["frontends"])]
    if name in ("tiletick", *ours, *_SUFFIXES):
        raise InputError(f"the name {name} is taken by tiletick, or by files that it reads; choose another")
    if len(name) > 40:
        raise InputError("a plugin's name has at most 40 characters")
    words = {"name": name, "package": f"tiletick_{name.replace('-', '_')}", "project": f"tiletick-{name}"}
    files = {Template(path).substitute(words): template for template, path in _FILES.items()}
    _write_new(folder, {path: _filled(template, words) for path, template in files.items()})
    if arguments.json:
        print(json.dumps({"folder": str(folder), **words, "files": list(files)}, indent=1))
        return 0
    print(f"Wrote the frontend {name} into {printable(str(folder))}. Next:\n")
    print(f"  cd {printable(shlex.quote(str(folder)))}\n  pip install -e '.[test]'\n  pytest")
    print(f"  tiletick run examples/example.{name} -o out")
    return 0


def _filled(template: str, words: dict[str, str]) -> str:
    return Template((TEMPLATES / f"{template}.tmpl").read_text(encoding="utf-8")).substitute(words)


def _write_new(folder: Path, files: dict[str, str]) -> None:
    if os.path.lexists(folder):
        raise InputError("exists already, and is left as it is; choose another name", Site(str(folder)))
    if not folder.parent.is_dir():
        raise InputError("is no folder, so the plugin cannot be made in it", Site(str(folder.parent)))
    with whole_folder(folder) as draft:
        for path, text in files.items():
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).write_text(text, encoding="utf-8")
