"""The HTML report, as a real browser parses and lays it out."""

import html
import json
import os
import re
import subprocess

import pytest

from kuberth.sandbox.manifests import node, pod
from tests.support.simulate import command, written

HOSTILE = "\"'></i></td><script>document.title='run'</script><img src=x>&amp;"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--allow-file-access-from-files",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
# The report's own policy forbids scripts, so another page looks at it from outside.
INSPECTOR = """<pre id="found"></pre><iframe src="report.html" width="900" onload="
const page = this.contentDocument, cells = [...page.querySelectorAll('.map i')];
found.textContent = JSON.stringify({
  injected: page.querySelectorAll('script, img').length,
  text: page.body.textContent,
  overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  cells: cells.map(each => [each.title, each.offsetWidth, getComputedStyle(each).backgroundColor]),
})"></iframe>"""


@pytest.mark.browser
def test_the_page_shows_a_heat_map_and_hostile_text_as_text(tmp_path):
    labels = {"team": HOSTILE}
    nodes = node(HOSTILE, labels=labels, resources={f"x/{HOSTILE}": "1"}), node("idle")
    pods = pod("full", "4", nodeSelector=labels), pod(HOSTILE, labels=labels, resources={f"x/{HOSTILE}": "2"})
    command("simulate", written(tmp_path, *nodes, *pods), "--html", tmp_path / "report.html")
    (tmp_path / "inspector.html").write_text(INSPECTOR)
    browser = ["chromium", *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.run(
        [*browser, (tmp_path / "inspector.html").as_uri()], capture_output=True, text=True, timeout=120, check=True
    ).stdout

    found = json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', dom, re.DOTALL)[1]))
    assert found["injected"] == 0
    assert not found["overflows"]
    assert f"default/{HOSTILE}" in found["text"]
    assert f"Insufficient x/{HOSTILE}" in found["text"]
    assert found["cells"][:2] == [
        [f"{HOSTILE}: 4 of 4 (100%)", 26, "rgb(8, 69, 138)"],
        ["idle: 0 of 4 (0%)", 26, "rgb(238, 242, 246)"],
    ]
