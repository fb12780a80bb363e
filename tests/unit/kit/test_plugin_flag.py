"""`--plugin`, and the commands that show what it loaded."""

import json
import sys
from importlib import invalidate_caches

import pytest

from kuberth.cli.app import dispatch
from kuberth.cli.loading import load_config, load_plugins
from kuberth.config.loading import ConfigLoader
from tests.support import config

IMPORTS = "from kuberth.framework import *\n"


def plugin(name="Mine", base="FilterPlugin", body=None):
    method = {"QueueSortPlugin": "sort_key", "BindPlugin": "bind"}.get(base, "filter")
    body = body or f"def {method}(*_): ..."
    return f"{IMPORTS}class {name}({base}):\n    {body}\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    invalidate_caches()


@pytest.fixture
def kuberth(folder, monkeypatch, capsys):
    """Runs the command, and gives its output, its errors and whether it failed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["kuberth", *arguments])
        with pytest.raises(SystemExit) as raised:
            dispatch()
        out, err = capsys.readouterr()
        code = raised.value.code
        return out, (code if isinstance(code, str) else err).replace(f"{folder}/", ""), bool(code)

    return run


@pytest.mark.parametrize(
    ("files", "sources", "names"),
    [
        ({"mine.py": plugin()}, ["mine.py", "./mine.py", "."], ["Mine"]),
        ({"mine.py": b"\xef\xbb\xbf" + plugin().replace("\n", "\r\n").encode()}, ["mine.py"], ["Mine"]),
        ({"my rule.v2.py": plugin(body="name = 'Rule'")}, ["my rule.v2.py"], ["Rule"]),
        ({"random.py": "import random\nrandom.choice\n" + plugin()}, ["random.py"], ["Mine"]),
        ({"a/rule.py": plugin("A"), "b/rule.py": plugin("B")}, ["a/rule.py", "b/rule.py"], ["A", "B"]),
        ({"a.py": plugin("A"), "b.py": "from a import A\n" + plugin("B", "A")}, ["b.py", "a.py"], ["B", "A"]),
        ({"mine.py": plugin("_Base") + plugin("Mine", "_Base")}, ["mine.py"], ["Mine"]),
        ({"a.py": plugin("A"), "b.py": "from a import A\n__all__ = ['A']\n" + plugin("B")}, ["b.py"], ["A"]),
        ({"rules/a.py": plugin("A"), "rules/util.py": "", "rules/test_a.py": "1 / 0"}, ["rules"], ["A"]),
        ({"pack/__init__.py": "from .inner import Mine", "pack/inner.py": plugin()}, ["pack/"], ["Mine"]),
        ({}, ["kuberth_plugins.node_name"], ["NodeName"]),
    ],
)
def test_what_a_source_offers(folder, files, sources, names):
    write(folder, files)
    assert load_plugins(sources)[1] == names


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        ({}, "mine.py", "mine.py: no such file or folder"),
        ({}, "", "expected a Python file"),
        ({}, "acme.rules", "acme.rules: no such module is installed"),
        ({"mine.py": plugin()}, "mine", "mine: no such module is installed; for the file, pass mine.py"),
        ({"a/mine.txt": plugin()}, "a/mine.txt", "a/mine.txt: expected a Python file"),
        ({"mine.py": "\n\ndef broken(:\n"}, "mine.py", "mine.py:3: SyntaxError: invalid syntax"),
        ({"mine.py": "\nimport absent\n"}, "mine.py", "mine.py:2: ModuleNotFoundError: No module named 'absent'"),
        ({"mine.py": "import json\njson.loads('')"}, "mine.py", "mine.py:2: JSONDecodeError: Expecting value"),
        ({"mine.py": "import util", "util.py": "\n\n1 / 0"}, "mine.py", "util.py:3: ZeroDivisionError"),
        ({"mine.py": "raise SystemExit(0)"}, "mine.py", "mine.py:1: SystemExit: 0"),
        ({"mine.py": plugin().encode("utf-16")}, "mine.py", "mine.py: not UTF-8 text"),
        ({"mine.py": IMPORTS + "class Mine: pass"}, "mine.py", "mine.py: defines no plugin"),
        ({"mine.py": plugin("NodeName")}, "mine.py", "mine.py:2: the name 'NodeName' is taken by "),
        ({"a.py": plugin(), "b.py": plugin()}, ".", "b.py:2: the name 'Mine' is taken by a.py:2; rename"),
        ({"mine.py": plugin(body="name = 3")}, "mine.py", "mine.py:2: 3 cannot be a plugin's name"),
    ],
)
def test_a_source_that_cannot_be_used_says_where_and_why(folder, kuberth, files, source, message):
    write(folder, files)
    _, err, failed = kuberth("plugins", f"--plugin={source}")
    assert failed
    assert err.startswith(f"error: --plugin: {message}")


def check(folder, kuberth, source, *enabled):
    document = config.document(profiles=[config.profile(*enabled)])
    write(folder, {"mine.py": source, "config.json": json.dumps(document)})
    return kuberth("config", "check", "config.json", "--plugin", "mine.py")


def test_config_check_shows_hooks_and_warns_of_a_plugin_that_is_not_enabled(folder, kuberth):
    source = plugin() + plugin("Idle") + plugin("Around", "HookPlugin", "wraps = 'Mine'")
    out, err, failed = check(folder, kuberth, source, "Mine", "Around", "RecordResults")
    assert not failed
    assert ", Mine\n  postFilter" in out
    assert out.endswith("  hooks       Around (around Mine), RecordResults (around every plugin)\n")
    assert err == "warning: config.json: no profile enables Idle; add it to plugins.multiPoint.enabled\n"


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        ("FilterPlugin", "async def filter(self): pass", "filter cannot be async"),
        ("HookPlugin", "wraps = '*'; after_prefilter = print", "unknown hook 'after_prefilter'; did you mean"),
    ],
)
def test_config_check_finds_mistakes_in_a_class(folder, kuberth, base, body, message):
    _, err, failed = check(folder, kuberth, plugin(base=base, body=body), "Mine")
    assert failed
    assert err.startswith(f"error: mine.py:2: plugin 'Mine': {message}")


def test_without_a_file_every_plugin_runs(folder):
    write(folder, {"mine.py": plugin() + plugin("Sort", "QueueSortPlugin") + plugin("Bind", "BindPlugin")})
    registry, own = load_plugins(["mine.py"])
    [profile] = load_config(ConfigLoader(registry), None, own).profiles
    assert profile.points["filter"][-1] == "Mine"
    assert (profile.points["queueSort"], profile.points["bind"]) == (["Sort"], ["Bind", "DefaultBinder"])


ARGS = """
from typing import Annotated, Literal
from msgspec import Meta
from kuberth.framework import *

class Rule(PluginArgs):
    share: Annotated[float, Meta(gt=0, le=1)] = 0.5
    otherwise: "Rule | None" = None

class MineArgs(PluginArgs):
    label_key: str
    mode: Literal["hard", "soft"] = "soft"
    rules: dict[str, list[Rule]] = {}

class Mine(FilterPlugin, ScorePlugin):
    args: MineArgs
    filter = score = lambda *_: 0
"""


def test_plugins_shows_points_types_and_defaults(folder, kuberth):
    write(folder, {"mine.py": ARGS})
    assert kuberth("plugins", "PrioritySort", "Mine", "--plugin=mine.py")[0].splitlines() == [
        "PrioritySort (on by default)",
        "  points  queueSort",
        "Mine",
        "  points  filter, score",
        "  args    labelKey: string, required",
        '          mode: "hard" | "soft" = "soft"',
        "          rules: map of list of object = {}",
        "            share: number (> 0, <= 1) = 0.5",
        "            otherwise: object | null = null",
    ]


def test_a_package_offers_plugins_by_entry_point_and_a_broken_one_hides_no_other(folder, kuberth):
    files = {
        "acme-1.dist-info/METADATA": "Name: acme\nVersion: 1\n",
        "acme-1.dist-info/entry_points.txt": "[kuberth.plugins]\nBroken = broken:Broken\nMine = mine:Mine\n",
    }
    write(folder, files | {"mine.py": plugin(), "broken.py": "\n1 / 0"})
    sys.path.append(str(folder))
    out, err, failed = kuberth("plugins")
    assert failed
    assert "\nMine\n  points  filter\n" in out
    assert "\nNodeResourcesFit (on by default)\n" in out
    assert err.startswith("error: plugin 'Broken' could not be imported from broken:Broken: broken.py:2: ZeroDiv")
    assert err.count("error:") == 1
    assert load_plugins(["mine.py"])[1] == ["Mine"]  # the same class twice is no clash
